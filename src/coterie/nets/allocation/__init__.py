"""Policies that choose a robot's next task, for any number of robots and tasks."""
