"""Configs of the original ERMAS and AI Economist code."""
