"""Gather, trade and build under an income tax: the AI Economist (Zheng et al., 2020)."""
