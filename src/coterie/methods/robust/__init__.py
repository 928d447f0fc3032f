"""A planner that does well against any agents of bounded regret (Zhao et al., 2023)."""
