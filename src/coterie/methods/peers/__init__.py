"""Peer learning (Derstroff, Cerrato, Brugger, Peters and Kramer, AAAI 2024)."""
