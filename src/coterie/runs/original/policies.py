"""The original's policy and trainer sections as options of our PPO."""

from typing import Annotated

from pydantic import Field

from coterie.core.errors import UserError
from coterie.core.options import Count, Index, Options, Whole, parse
from coterie.nets.convolution import EMBEDDING
from coterie.runs.original.sections import Section
from coterie.runs.sources import Settings

_MOST_MINIBATCHES = 100_000
_RECURRENT = ("ppo_conv_lstm_old_style", "keras_conv_lstm")
_NO_MEMORY: Settings = {"lstm": None, "lstm_norm": False, "sequence_length": 16, "conv": []}
PPO_KEYS = {  # theirs: ours, and the published value; `...` where one must be given
    "lr": ("learning_rate", ...),
    "gamma": ("gamma", ...),
    "lambda": ("gae_lambda", ...),
    "entropy_coeff": ("entropy_coeff", ...),
    "clip_param": ("clip", 0.3),
    "vf_clip_param": ("value_clip", 50.0),
    "vf_loss_coeff": ("value_coeff", 0.05),
    "grad_clip": ("max_grad_norm", 10.0),
    "kl_coeff": ("kl_coeff", 0.0),
    "kl_target": ("kl_target", 0.01),
}


class Sizes(Options):
    num_workers: Index
    num_envs_per_worker: Count
    rollout_fragment_length: Count
    train_batch_size: Count
    sgd_minibatch_size: Count
    num_sgd_iter: Count = 1
    evaluation_num_episodes: Count = 10
    seed: Whole | None = None


class _Towers(Options):
    fc_dim: Count
    lstm_cell_size: Count
    num_conv: Annotated[Count, Field(le=8)]
    num_fc: Annotated[Whole, Field(ge=0, le=32)]
    idx_emb_dim: Annotated[Whole, Field(ge=EMBEDDING, le=EMBEDDING)] = EMBEDDING
    input_emb_vocab: Count = 100  # ours has a row for each id that can occur
    max_seq_len: Count = 20


def rollouts(sizes: Sizes) -> Settings:
    envs, fragment = (
        max(sizes.num_workers, 1) * sizes.num_envs_per_worker,
        sizes.rollout_fragment_length,
    )
    return {
        "envs": envs,
        "rollout_steps": fragment * -(-sizes.train_batch_size // (envs * fragment)),
        "fragment_steps": fragment,
        "epochs": sizes.num_sgd_iter,
        "initialiser": "glorot",
        "activation": "relu",
        "adam_epsilon": 1e-8,
        "normalise_observations": False,
        "normalise_values": False,
    }


def learner_of(
    policy: Section, sizes: Sizes, *, agents: int, economy: bool, trained: bool
) -> Settings:
    """`agents` supply its samples."""
    model = policy.inner("model")
    learner = rollouts(sizes) | policy.renamed(PPO_KEYS) | _network(model, economy, trained)
    learner["rate_points"] = policy.take("lr_schedule", None) or []
    learner["entropy_points"] = policy.take("entropy_coeff_schedule", None) or []
    if not policy.switch("use_gae", True):
        learner["gae_lambda"] = 1.0
    model.finish()
    policy.finish()
    samples = learner["envs"] * learner["rollout_steps"] * agents
    pieces = max(samples // (learner["sequence_length"] if learner["lstm"] else 1), 1)
    divisors = [n for n in range(1, min(pieces, _MOST_MINIBATCHES) + 1) if pieces % n == 0]
    return learner | {
        "minibatches": min(divisors, key=lambda n: abs(samples / n - sizes.sgd_minibatch_size))
    }


def _network(model: Section, economy: bool, trained: bool) -> Settings:
    kind = model.take("custom_model")
    older = "custom_options" in model.left
    widths = model.inner("custom_options" if older else "custom_model_config", None)
    known = ("ppo_linear", "ppo_fc", *_RECURRENT * economy, *["random"] * (not trained))
    if kind not in known:
        raise UserError(
            f"{model.name}.custom_model={kind} is not supported here. Use {' or '.join(known)}."
        )
    if kind in _RECURRENT:
        given = widths.left | {"max_seq_len": model.take("max_seq_len", 20)}
        return _recurrent(parse(_Towers, given, widths.name))
    model.ignore("max_seq_len")
    shared, actor, critic = (
        widths.take(key, None) or [] if kind == "ppo_fc" else []
        for key in ("shared_n", "pre_logits_n", "pre_values_n")
    )
    widths.finish()
    if not all(isinstance(each, list) for each in (shared, actor, critic)):
        raise UserError(f"{widths.name}: widths must be lists, such as [32].")
    layers = {"hidden": shared + actor, "critic_hidden": shared + critic}
    start = {"initialiser": "orthogonal"} if kind == "random" else {}  # which is nearly uniform
    return _NO_MEMORY | layers | start | {"shared_layers": len(shared)}


def _recurrent(towers: _Towers) -> Settings:
    return {
        "hidden": [towers.fc_dim] * towers.num_fc,
        "critic_hidden": None,
        "shared_layers": 0,
        "conv": [16] + [32] * (towers.num_conv - 1),
        "lstm": towers.lstm_cell_size,
        "lstm_norm": True,
        "sequence_length": towers.max_seq_len,
    }
