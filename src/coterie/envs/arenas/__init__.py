"""The six two-player arenas of Bansal et al. (2018), on MuJoCo."""
