"""Ruin and recreate against a deadline that keeps tightening, compiled by Numba."""
