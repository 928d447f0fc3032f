"""The pretrained opponents of Bansal et al. (2018), read from `.npz` files as PPO's networks."""

import zipfile
from pathlib import Path
from typing import Any

import jax
import numpy as np

from coterie.core.env import Role
from coterie.core.errors import UserError, first_line
from coterie.core.files import PickleRefused, refuse_pickle
from coterie.core.spaces import Box
from coterie.learners.base import Networks
from coterie.learners.ppo import PPO
from coterie.learners.ppo_batch import Critic
from coterie.nets.heads import GaussianHead
from coterie.nets.layers import Dense, Network
from coterie.nets.normaliser import Normaliser
from coterie.nets.policy import ActorNetwork, Encoder, NetworkPolicy

LARGEST_BYTES = 2**27

_CLIP = 5.0


def read_zoo(path: Path, role: Role) -> tuple[Networks, PPO]:
    """Networks for `role`, and the learner that has their form. A missing critic predicts 0."""
    arrays = _arrays(path)
    try:
        sizes = (*arrays["obs_mean"].shape, *arrays["log_std"].shape)
        wanted = (role.observation.plain.width, role.action.width)
        if sizes != wanted or not isinstance(role.action, Box):
            raise UserError(
                f"{path} has the wrong shape: it takes {sizes[0]} observations and gives "
                f"{sizes[-1]} continuous actions, but this game has {role.observation} and "
                f"{role.action}. Choose an opponent from the same arena."
            )
        networks, learner = _networks(arrays, role)
        own = Role(role.observation.plain, role.action)
        blank = jax.eval_shape(lambda: learner.networks(own, jax.random.key(0)))
        if jax.tree.map(np.shape, networks) != jax.tree.map(lambda x: x.shape, blank):
            raise ValueError("its layers do not fit each other")
    except KeyError as error:
        raise UserError(f"{path} is not a zoo policy: it has no array {error}.") from None
    except (ValueError, IndexError) as error:
        raise UserError(f"{path} is not a zoo policy: {first_line(error)}.") from None
    return networks, learner


def _arrays(path: Path) -> dict[str, np.ndarray]:
    refuse_pickle(path)
    try:
        with zipfile.ZipFile(path) as archive:
            if any(name.endswith(".pkl") for name in archive.namelist()):
                raise PickleRefused(path)
            if sum(entry.file_size for entry in archive.infolist()) > LARGEST_BYTES:
                raise UserError(f"{path} unpacks to over {LARGEST_BYTES >> 20} MB, the limit.")
        with np.load(path, allow_pickle=False) as file:
            arrays = {name: np.asarray(file[name], np.float32) for name in file}
    except UserError:
        raise
    except Exception as error:
        if "allow_pickle" in str(error):
            raise PickleRefused(path) from None
        raise UserError(
            f"{path} is not an .npz file of weights ({first_line(error)}). "
            "For a run of Coterie's, give its folder."
        ) from None
    for name in (name for name, array in arrays.items() if not np.isfinite(array).all()):
        raise UserError(f"{path} is damaged: {name} is not finite.")
    return arrays


def _networks(arrays: dict[str, Any], role: Role) -> tuple[Networks, PPO]:
    recurrent = "policy_lstm_w" in arrays

    def network(kind: str) -> Network:
        def dense(name: str) -> Dense:
            return Dense(arrays[f"{kind}_{name}_w"], arrays[f"{kind}_{name}_b"])

        if not recurrent:
            return Network((dense("h1"), dense("h2")), None, dense("out"), "tanh", False)
        cell = jax.tree.map(_our_gate_order, dense("lstm"))
        return Network((dense("in"),), cell, dense("out"), "relu", False)

    def normaliser(kind: str) -> Normaliser:
        mean, std, count = (arrays[f"{kind}_{part}"] for part in ("mean", "std", "count"))
        return Normaliser(mean, np.asarray(std**2), count)  # type: ignore[arg-type]

    actor = network("policy")
    if "ret_mean" in arrays:
        critic = Critic(network("value"), normaliser("ret"))
    else:
        blank: Any = jax.tree.map(lambda x: np.zeros_like(x[..., :1]), actor.output)
        network_ = Network(actor.layers, actor.lstm, blank, actor.activation, False)
        critic = Critic(network_, jax.device_get(Normaliser.identity()))
    learner = PPO(
        hidden=tuple(len(layer.bias) for layer in actor.layers),
        lstm=len(actor.output.weight) if recurrent else None,
        activation=actor.activation,
        observation_clip=_CLIP,
    )
    encoder = Encoder(normaliser("obs"), role.observation.plain, _CLIP)
    policy = NetworkPolicy(
        encoder, ActorNetwork(actor, GaussianHead(arrays["log_std"])), role.action
    )
    return Networks(policy, critic), learner


def _our_gate_order(gates: np.ndarray) -> np.ndarray:
    write, candidate, keep, read = np.split(gates, 4, axis=-1)
    return np.concatenate([write, keep, candidate, read], axis=-1)
