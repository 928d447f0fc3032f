"""Competitive self-play (Bansal et al., 2018), with a league (Vinyals et al., 2019)."""
