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
        "cruise": "coterie.envs.cruise:Cruise",
        "hopper": "coterie.envs.locomotion.bodies:Hopper",
        "walker2d": "coterie.envs.locomotion.bodies:Walker2d",
        "halfcheetah": "coterie.envs.locomotion.bodies:HalfCheetah",
        "ant": "coterie.envs.locomotion.bodies:Ant",
        "humanoid": "coterie.envs.locomotion.bodies:Humanoid",
        "mjcf": "coterie.envs.locomotion.mjcf:OwnBody",
        "sumo-ants": "coterie.envs.arenas.sumo:SumoAnts",
        "sumo-humans": "coterie.envs.arenas.sumo:SumoHumans",
        "run-to-goal-ants": "coterie.envs.arenas.races:RunToGoalAnts",
        "run-to-goal-humans": "coterie.envs.arenas.races:RunToGoalHumans",
        "you-shall-not-pass": "coterie.envs.arenas.races:YouShallNotPass",
        "kick-and-defend": "coterie.envs.arenas.kick:KickAndDefend",
        "rock-paper-scissors": "coterie.envs.tabular:RockPaperScissors",
        "inspection": "coterie.envs.tabular:Inspection",
        "contract": "coterie.envs.mechanisms.one_shot:Contract",
        "stag-hunt": "coterie.envs.mechanisms.one_shot:StagHunt",
        "patrol": "coterie.envs.mechanisms.one_shot:Patrol",
        "payoffs": "coterie.envs.mechanisms.one_shot:OwnPayoffs",
        "officers": "coterie.envs.mechanisms.grids:Officers",
        "nmatrix": "coterie.envs.mechanisms.grids:NMatrix",
        "economy": "coterie.envs.economy.env:Economy",
        "allocation": "coterie.envs.allocation.env:Allocation",
    },
)
