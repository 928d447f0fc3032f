"""Statistics over runs, and pictures described as data."""
