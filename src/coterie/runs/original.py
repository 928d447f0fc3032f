"""A config of the original ERMAS code as ours, with its meaning and its published defaults."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from coterie.core.env import AGENT, PLANNER
from coterie.core.errors import UserError, suggestion
from coterie.core.options import Count, Options, Steps, Whole, parse
from coterie.runs.sources import Settings

SECTIONS = ("agent_policy", "planner_policy", "trainer", "ermas", "general", "metadata")

_MOST_MINIBATCHES = 100_000
_GAMES = {"toy": "officers", "cooptoy3": "nmatrix"}
_GAME_KEYS = ("seed", "env_width", "perturb", "episode_dr", "max_officers", "officer_weight")
_OFF_AT_MINUS_ONE = ("action_perturb", "concav", "dr")
_PPO = {  # theirs: ours, and the published value; `...` where one must be given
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
_ERMAS = {
    "epsilon": ("epsilon", ...),
    "alpha_lr": ("multiplier_rate", 0.01),
    "initial_lambda": ("initial_multiplier", 8.0),
    "inner_main_iterations": ("main_iterations", 2),
    "inner_me_iterations": ("deviator_iterations", 5),
    "use_me_weight_sync": ("restart_deviators", True),
    "metascale": ("meta_scale", 0.2),
}
_WITHOUT_EFFECT = {
    "env": ("scale", "random_perturb", "planner_ref", "planner_norm", "dense_log_frequency"),
    "ermas": ("parallel", "penalty"),
    "general": ("cpus", "gpus", "remap"),
    "agent_policy": ("vf_share_layers",),
    "planner_policy": ("vf_share_layers",),
    "trainer": (
        *("env_config", "multiagent", "metrics_smoothing_episodes", "evaluation_num_workers"),
        *("num_gpus", "num_gpus_per_worker", "tf_session_args", "local_tf_session_args"),
    ),
}
_ONE_VALUE = {
    "observation_filter": "NoFilter",
    "no_done_at_end": False,
    "batch_mode": "truncate_episodes",
    "shuffle_sequences": True,
}
_WEIGHTS = re.compile(r"(.*?)(?:/(?:agent|planner)\.tf\.weights\.global-step-(\d+|latest))?")
_PLACEHOLDER = re.compile(r"YOUR_[A-Z_]+|AIE_[A-Z]+_AGENT_WEIGHTS")


@dataclass
class Remarks:
    """What a translation leaves for the user to read, each thing once."""

    ignored: set[str] = field(default_factory=set)
    unbound: set[str] = field(default_factory=set)
    bound: set[str] = field(default_factory=set)


class _Sizes(Options):
    num_workers: Annotated[Whole, Field(ge=0)]
    num_envs_per_worker: Count
    rollout_fragment_length: Count
    train_batch_size: Count
    sgd_minibatch_size: Count
    num_sgd_iter: Count = 1
    evaluation_num_episodes: Count = 10
    seed: Whole | None = None


class _General(Options):
    episodes: Steps
    ckpt_frequency_steps: Annotated[Whole, Field(ge=0)] = 0
    num_training_agents: Annotated[Whole, Field(ge=-1)] = -1
    train_planner: bool = True
    restore_tf_weights_agents: str | None = None
    restore_tf_weights_planner: str | None = None


class _Section:
    """Keys are taken one by one, so that any left over can be refused."""

    def __init__(self, name: str, values: Any, remarks: Remarks) -> None:
        if not isinstance(values, Mapping):
            raise UserError(f"{name} must hold `key: value` lines.")
        self.name, self.left, self.remarks, self._known = name, dict(values), remarks, list[str]()
        self.ignore(*_WITHOUT_EFFECT.get(name, ()))

    def take(self, key: str, usual: Any = ...) -> Any:
        self._known.append(key)
        if usual is ... and key not in self.left:
            raise UserError(f"{self.name}.{key} is missing. Add it.")
        return self.left.pop(key, usual)

    def switch(self, key: str, usual: bool) -> bool:
        if not isinstance(value := self.take(key, usual), bool):
            raise UserError(f"{self.name}.{key}={value!r}: should be true or false.")
        return value

    def renamed(self, table: Mapping[str, tuple[str, Any]]) -> Settings:
        return {ours: self.take(theirs, usual) for theirs, (ours, usual) in table.items()}

    def inner(self, key: str, usual: Any = ...) -> "_Section":
        return _Section(f"{self.name}.{key}", self.take(key, usual) or {}, self.remarks)

    def ignore(self, *keys: str) -> None:
        self.remarks.ignored |= {f"{self.name}.{key}" for key in keys if key in self.left}
        for key in keys:
            self.take(key, None)

    def finish(self) -> None:
        for key in self.left:
            raise UserError(
                f"Unknown option {self.name}.{key}. {suggestion(str(key), self._known)}"
            )


def is_original(settings: Mapping[str, Any]) -> bool:
    return bool(settings.keys() & set(SECTIONS[:5]))


def translated(config: Mapping[str, Any], bind: Mapping[str, str], remarks: Remarks) -> Settings:
    """Of one run: any SWEEP has been expanded."""
    _check_sections(config)
    env, agents, planner, trainer, ermas, general = (
        _Section(name, config.get(name) or {}, remarks) for name in ("env", *SECTIONS[:5])
    )
    remarks.ignored |= {"metadata"} & config.keys()
    for key, only in _ONE_VALUE.items():
        if (value := trainer.take(key, only)) != only:
            raise UserError(f"trainer.{key}={value!r} is not supported. Set it to {only}.")
    sizes, run = parse(_Sizes, trainer.left, "trainer"), parse(_General, general.left, "general")
    game, count = _game(env)
    if run.num_training_agents == 0:
        raise UserError("general.num_training_agents=0 would train nobody. Use -1 for all.")
    method, shared = _method(ermas, sizes), _rollouts(sizes)
    if 0 < run.num_training_agents < count:
        raise UserError(
            "general.num_training_agents needs a shared network, but in the grid games each agent "
            "has its own. Use -1."
        )
    shared["normalise_advantages"] = method.pop("standardise")
    learners = {AGENT: _learner(agents, shared, sizes), PLANNER: _learner(planner, shared, sizes)}
    changes = {key: x for key, x in learners[PLANNER].items() if x != learners[AGENT][key]}
    weights = {AGENT: run.restore_tf_weights_agents, PLANNER: run.restore_tf_weights_planner}
    return {
        "env": game,
        "learner": {"name": "ppo", **learners[AGENT]},
        "method": method
        | {"learners": {PLANNER: changes}, "frozen": [PLANNER] * (not run.train_planner)},
        "episodes": run.episodes,
        "seed": sizes.seed or 0,
        "keep_every": run.ckpt_frequency_steps or None,
        "start_from": {role: _run(x, bind, remarks) for role, x in weights.items() if x} or None,
        "eval": {"episodes": sizes.evaluation_num_episodes},
    }


def _check_sections(config: Mapping[str, Any]) -> None:
    for key in config.keys() - {"env", *SECTIONS}:
        raise UserError(f"Unknown section {key}. {suggestion(str(key), ('env', *SECTIONS))}")
    policy = [*(key for key, (_, usual) in _PPO.items() if usual is ...), "model"]
    needed = {
        "env": ["env_name"],
        "agent_policy": policy,
        "planner_policy": policy,
        "trainer": [key for key, known in _Sizes.model_fields.items() if known.is_required()],
        "general": ["episodes"],
    }
    given = {name: config[name] for name in needed if isinstance(config.get(name), Mapping)}
    missing = [
        f"{name}.{key}" for name in needed for key in needed[name] if key not in given.get(name, ())
    ]
    if missing:
        raise UserError(
            f"This config lacks {', '.join(missing)}.\nIf it is an overlay, merge it with its base."
        )


def _game(env: _Section) -> tuple[Settings, int]:
    """The `env` section, and the number of agents."""
    if not isinstance(name := env.take("env_name"), str) or name not in _GAMES:
        raise UserError(f"env.env_name={name!r} is not supported. {suggestion(str(name), _GAMES)}")
    game = {"name": _GAMES[name], "time_limit": env.take("max_time", 10_000)}
    if name == "toy":
        env.ignore("num_players")
    else:
        env.ignore("max_officers", "officer_weight")
        game["num_players"] = env.take("num_players", 3)
    game |= {key: value for key in _GAME_KEYS if (value := env.take(key, None)) is not None}
    game |= {key: value for key in _OFF_AT_MINUS_ONE if (value := env.take(key, -1)) != -1}
    if env.switch("noisy_perturb", False):
        game |= {"dr": game.get("perturb", 0), "episode_dr": True, "perturb": 0}
    count = game.get("num_players", 2)
    if (given := env.take("n_agents", count)) != count or not isinstance(count, int):
        raise UserError(f"env.n_agents={given}, but this game has {count} agents. Make them agree.")
    env.finish()
    return game, count


def _method(ermas: _Section, sizes: _Sizes) -> Settings:
    norm = ermas.take("advantage_norm", "separate")
    if norm not in ("separate", "none"):
        raise UserError(f"ermas.advantage_norm={norm!r}: should be separate or none.")
    method: Settings = {"name": "robust", "standardise": norm == "separate"}
    if not ermas.switch("use_ermas", True):
        ermas.ignore(*ermas.left)
        return method | {"adversarial": False}
    measured = ermas.switch("use_me_trainers", True)
    if not measured:
        ermas.left.setdefault("epsilon", None)
    method |= ermas.renamed(_ERMAS) | {"gain_episodes": sizes.evaluation_num_episodes}
    exactly = ermas.switch("exact_regret", False)
    method["regret"] = ("exact" if exactly else "learned") if measured else "none"
    if ermas.switch("freeze_alpha", False):
        method["multiplier_rate"] = 0
    if not (ermas.switch("use_meta", False) and measured):
        method["meta_scale"] = 0
    if (entropy := ermas.take("deviator_entropy_coeff", None)) is not None:
        method["deviator"] = {"entropy_coeff": entropy, "entropy_points": []}
    ermas.finish()
    return method


def _rollouts(sizes: _Sizes) -> Settings:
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


def _learner(policy: _Section, shared: Settings, sizes: _Sizes) -> Settings:
    learner = shared | policy.renamed(_PPO) | _network(policy.inner("model"))
    learner["rate_points"] = policy.take("lr_schedule", None) or []
    learner["entropy_points"] = policy.take("entropy_coeff_schedule", None) or []
    if not policy.switch("use_gae", True):
        learner["gae_lambda"] = 1.0
    policy.finish()
    steps = shared["envs"] * shared["rollout_steps"]
    divisors = [n for n in range(1, min(steps, _MOST_MINIBATCHES) + 1) if steps % n == 0]
    return learner | {
        "minibatches": min(divisors, key=lambda n: abs(steps / n - sizes.sgd_minibatch_size))
    }


def _network(model: _Section) -> Settings:
    kind, widths = model.take("custom_model"), model.inner("custom_model_config", None)
    model.ignore("max_seq_len")
    if kind not in ("ppo_linear", "ppo_fc"):
        raise UserError(
            f"{model.name}.custom_model={kind} is not supported here. Use ppo_linear or ppo_fc."
        )
    shared, actor, critic = (
        widths.take(key, None) or [] if kind == "ppo_fc" else []
        for key in ("shared_n", "pre_logits_n", "pre_values_n")
    )
    widths.finish()
    model.finish()
    if not all(isinstance(each, list) for each in (shared, actor, critic)):
        raise UserError(f"{widths.name}: widths must be lists, such as [32].")
    return {
        "hidden": shared + actor,
        "critic_hidden": shared + critic,
        "shared_layers": len(shared),
    }


def _run(weights: str, bind: Mapping[str, str], remarks: Remarks) -> str:
    """One of our runs, from the name of a weights file."""
    place, step = _WEIGHTS.fullmatch(weights).groups()  # type: ignore[union-attr]
    if (name := place.partition("/")[0]) in bind:
        remarks.bound.add(name)
        place = bind[name] + place.removeprefix(name)
    elif _PLACEHOLDER.fullmatch(name):
        remarks.unbound.add(name)
    path = Path(place)
    run = str(path.parent if path.name == "checkpoints" else path)
    return run if step in (None, "latest") or "@" in path.name else f"{run}@{step}"
