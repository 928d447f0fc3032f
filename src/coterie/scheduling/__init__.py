"""Allocating tasks to robots: instances, schedules and the search. Nothing here imports JAX."""
