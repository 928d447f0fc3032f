"""How one member improves. Learners act, value and update from a batch; they never collect."""

from coterie.core.catalogue import Catalogue
from coterie.learners.base import BaseLearner

LEARNERS: Catalogue[BaseLearner] = Catalogue(
    "learner",
    BaseLearner,
    {
        "ppo": "coterie.learners.ppo:PPO",
        "dqn": "coterie.learners.dqn:DQN",
        "sac": "coterie.learners.sac:SAC",
        "td3": "coterie.learners.td3:TD3",
        "reinforce": "coterie.learners.reinforce:Reinforce",
    },
)
