"""Configs, the one training loop, checkpoints, metrics and trackers."""
