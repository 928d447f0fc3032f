"""Skills that differ as much as they can while staying near-optimal (Zahavy et al., 2023)."""
