"""Small games in which a planner faces self-interested agents (Zhao et al., 2023)."""
