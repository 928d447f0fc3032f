"""A method of your own: members tune their learning rates, as the weakest copy the strongest."""

import sys

import jax
import jax.numpy as jnp
from jax import Array

import coterie
from coterie import kit


class Selection(kit.Population):
    """The worse half become copies of the better half, with a learning rate a little changed."""

    mutation: kit.Positive = 2.0
    """A copy's learning rate is multiplied or divided by this."""

    def meet(self, learners: kit.LearnerState, returns: Array, key: Array) -> kit.LearnerState:
        ranked = jnp.argsort(-returns)  # the best first, and NaN last
        winners, losers = ranked[: self.members // 2], ranked[::-1][: self.members // 2]
        copies = kit.trees.take(learners, jnp.arange(self.members).at[losers].set(winners))
        factors = self.mutation ** jax.random.rademacher(key, losers.shape, float)
        return kit.trees.replace(copies, rate=copies.rate.at[losers].multiply(factors))


if __name__ == "__main__":
    run = coterie.train(
        {
            "env": "cartpole",
            "learner": {"hidden": [32], "envs": 8, "rollout_steps": 64, "learning_rate": 3e-4},
            "method": {"name": Selection, "members": 5, "meet_every": 2048},
            "steps": 40_960,
        },
        *sys.argv[1:],
        out="runs/selection",
    )
    print("Returns:", run.summary["final"][0]["returns"])
    print("Learning rates:", run.metrics[-1]["learning_rates"])
