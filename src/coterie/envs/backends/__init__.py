"""The two ways to step MuJoCo: its C engine on a CPU, and MJX on any device."""
