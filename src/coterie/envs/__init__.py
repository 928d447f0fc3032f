"""Worlds, and their drawing."""

from coterie.core.catalogue import Catalogue
from coterie.core.env import Env

ENVS: Catalogue[Env] = Catalogue(
    "env",
    Env,
    {
        "room": "coterie.envs.grid:Room",
        "hallway": "coterie.envs.grid:Hallway",
        "cartpole": "coterie.envs.classic:CartPole",
        "pendulum": "coterie.envs.classic:Pendulum",
        "hopper": "coterie.envs.locomotion:Hopper",
        "walker2d": "coterie.envs.locomotion:Walker2d",
        "halfcheetah": "coterie.envs.locomotion:HalfCheetah",
        "ant": "coterie.envs.locomotion:Ant",
        "humanoid": "coterie.envs.locomotion:Humanoid",
    },
)
