"""A feature of your own: skills that differ in how far they drift sideways, and in nothing else."""

import sys

from jax import Array

import coterie


def drift(observation: Array, action: Array, extras: dict[str, Array]) -> Array:
    return extras["velocity"][1]


if __name__ == "__main__":
    run = coterie.train(
        {
            "preset": "diverse-cruise",
            "method": {"skills": 3, "features": drift, "bounds": [-1, 1], "cells": 20},
            "steps": 18_000,
        },
        *sys.argv[1:],
        out="runs/drift",
    )
    for skill, (sideways,) in enumerate(run.summary["final"][0]["descriptors"]):
        print(f"Skill {skill} drifts at {sideways:+.2f}.")
