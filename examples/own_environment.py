"""An environment of your own: a shop orders stock, for a shelf that holds only so much."""

import sys

import jax
import jax.numpy as jnp
from jax import Array

import coterie


class Shop(coterie.SingleAgentEnv):
    """The state is the stock, and an action is an order, which arrives before the customers."""

    shelf: int = 8
    customers: int = 4  # at most, on one day
    storage_cost: float = 0.3  # for each item left overnight; one that is sold earns 1
    time_limit: int = 20

    @property
    def observation_space(self) -> coterie.Discrete:
        return coterie.Discrete(self.shelf + 1)

    @property
    def action_space(self) -> coterie.Discrete:
        return coterie.Discrete(self.shelf + 1)

    def reset(self, key: Array) -> Array:
        return jax.random.randint(key, (), 0, self.shelf + 1)

    def see(self, stock: Array) -> Array:
        return stock

    def mask(self, stock: Array) -> Array:
        return stock + jnp.arange(self.shelf + 1) <= self.shelf

    def move(self, stock: Array, order: Array, key: Array) -> tuple[Array, Array, bool]:
        sold = jnp.minimum(stock + order, jax.random.randint(key, (), 0, self.customers + 1))
        left = stock + order - sold
        return left, sold - self.storage_cost * left, False


if __name__ == "__main__":
    coterie.check_env(Shop())
    run = coterie.train(
        {
            "env": Shop(),
            "learner": {"hidden": [], "gamma": 0.8, "learning_rate": 0.03},
            "steps": 60_000,
        },
        *sys.argv[1:],
        out="runs/shop",
    )
    print("The order for an empty shelf:", run.policy()(0))
