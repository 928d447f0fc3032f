"""Plots, the HTML report, and videos."""
