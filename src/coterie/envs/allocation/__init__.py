"""Robots with different skills share out tasks (Dai et al., 2025), one decision at a time."""
