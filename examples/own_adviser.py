"""Advisers of your own: two peers in a room find out which of two guides to trust."""

import sys

import jax.numpy as jnp
from jax import Array

import coterie


def towards(observation: Array, key: Array) -> Array:
    """Along the axis on which the goal is furthest. Action 2d adds 1 on axis d; 2d + 1 takes 1."""
    position, goal = jnp.split(observation, 2)
    axis = jnp.argmax(jnp.abs(goal - position))
    return 2 * axis + (goal[axis] < position[axis])


def away(observation: Array, key: Array) -> Array:
    return towards(observation, key) ^ 1


if __name__ == "__main__":
    run = coterie.train(
        {"preset": "peers-room", "method": {"advisers": [towards, away]}},
        *sys.argv[1:],
        out="runs/guides",
    )
    *_, good, bad = run.summary["final"][0]["follow_share"]
    print(f"The peers followed `towards` on {good:.0%} of their steps, and `away` on {bad:.0%}.")
