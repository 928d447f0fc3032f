"""A config of the original code as ours, with its meaning and its published defaults."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from coterie.core.env import AGENT, PLANNER
from coterie.core.errors import UserError, suggestion
from coterie.core.options import Index, Options, Steps, Whole, parse
from coterie.envs.economy import original as block
from coterie.envs.economy.env import WORKER
from coterie.runs.original.policies import PPO_KEYS, Sizes, learner_of, rollouts
from coterie.runs.original.sections import Remarks, Section
from coterie.runs.original.weights import run_named
from coterie.runs.sources import Settings

SECTIONS = ("agent_policy", "planner_policy", "trainer", "ermas", "general", "metadata")

_GAMES = {"toy": "officers", "cooptoy3": "nmatrix"}
_GAME_KEYS = ("seed", "env_width", "perturb", "episode_dr", "max_officers", "officer_weight")
_OFF_AT_MINUS_ONE = ("action_perturb", "concav", "dr")
_ERMAS = {
    "epsilon": ("epsilon", ...),
    "alpha_lr": ("multiplier_rate", 0.01),
    "initial_lambda": ("initial_multiplier", 8.0),
    "inner_main_iterations": ("main_iterations", 2),
    "inner_me_iterations": ("deviator_iterations", 5),
    "use_me_weight_sync": ("restart_deviators", True),
    "metascale": ("meta_scale", 0.2),
}
_ONE_VALUE = {
    "observation_filter": "NoFilter",
    "no_done_at_end": False,
    "batch_mode": "truncate_episodes",
    "shuffle_sequences": True,
}


class _General(Options):
    episodes: Steps
    ckpt_frequency_steps: Index = 0
    num_training_agents: Annotated[Whole, Field(ge=-1)] = -1
    train_planner: bool = True
    restore_tf_weights_agents: str | None = None
    restore_tf_weights_planner: str | None = None


def is_original(settings: Mapping[str, Any]) -> bool:
    return bool(settings.keys() & set(SECTIONS[:5]))


def translated(config: Mapping[str, Any], bind: Mapping[str, str], remarks: Remarks) -> Settings:
    """Of one run: any SWEEP has been expanded."""
    _check_sections(config)
    agents, planner, trainer, ermas, general = (
        Section(name, config.get(name) or {}, remarks) for name in SECTIONS[:5]
    )
    remarks.ignored |= {"metadata"} & config.keys()
    for key, only in _ONE_VALUE.items():
        if (value := trainer.take(key, only)) != only:
            raise UserError(f"trainer.{key}={value!r} is not supported. Set it to {only}.")
    sizes, run = parse(Sizes, trainer.left, "trainer"), parse(_General, general.left, "general")
    economy = _is_economy(config["env"])
    role = WORKER if economy else AGENT
    env = config["env"]
    game, count = _economy(env, sizes, remarks) if economy else _game(Section("env", env, remarks))
    if run.num_training_agents == 0:
        raise UserError("general.num_training_agents=0 would train nobody. Use -1 for all.")
    if economy and "ermas" not in config:
        ermas.left["use_ermas"] = False
    method = _method(ermas, sizes)
    standardised = {"normalise_advantages": method.pop("standardise")}
    if 0 < run.num_training_agents < count:
        if not economy:
            raise UserError(
                "general.num_training_agents needs a shared network, but in the grid games each "
                "agent has its own. Use -1."
            )
        count = method["training_agents"] = run.num_training_agents
    own = learner_of(agents, sizes, agents=count if economy else 1, economy=economy, trained=True)
    theirs = learner_of(planner, sizes, agents=1, economy=economy, trained=run.train_planner)
    weights = {role: run.restore_tf_weights_agents, PLANNER: run.restore_tf_weights_planner}
    if economy:
        plain = method == {"name": "robust", "adversarial": False}
        method = {"name": "solo"} if plain else method | {"share": True}
    if method["name"] == "solo" and game.get("tax_model", "planner") != "planner":
        del weights[PLANNER]
    else:
        method["learners"] = {PLANNER: {key: x for key, x in theirs.items() if x != own[key]}}
        method["frozen"] = [PLANNER] * (not run.train_planner)
    return {
        "env": game,
        "learner": {"name": "ppo", **own, **standardised},
        "method": method,
        "episodes": run.episodes,
        "seed": sizes.seed or 0,
        "keep_every": run.ckpt_frequency_steps or None,
        "start_from": {own: run_named(x, bind, remarks) for own, x in weights.items() if x} or None,
        "eval": {"episodes": sizes.evaluation_num_episodes},
    }


def _check_sections(config: Mapping[str, Any]) -> None:
    for key in config.keys() - {"env", *SECTIONS}:
        raise UserError(f"Unknown section {key}. {suggestion(str(key), ('env', *SECTIONS))}")
    policy = [*(key for key, (_, usual) in PPO_KEYS.items() if usual is ...), "model"]
    needed = {
        "env": [] if _is_economy(config.get("env")) else ["env_name"],
        "agent_policy": policy,
        "planner_policy": policy,
        "trainer": [key for key, known in Sizes.model_fields.items() if known.is_required()],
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


def _is_economy(env: Any) -> bool:
    return isinstance(env, Mapping) and (env.get("env_name") == "aie" or block.is_theirs(env))


def _economy(env: Mapping[str, Any], sizes: Sizes, remarks: Remarks) -> tuple[Settings, int]:
    """The `env` section, and the number of workers."""
    remarks.ignored |= {f"env.{key}" for key in block.WITHOUT_EFFECT if key in env}
    game = {"name": "economy", "fade_worlds": rollouts(sizes)["envs"]}
    count = env.get("n_agents", 4)
    if not isinstance(count, int):
        raise UserError(f"env.n_agents={count!r}: should be a whole number.")
    return game | block.ours({"components": None, **env}), count


def _game(env: Section) -> tuple[Settings, int]:
    """The `env` section, and the number of agents."""
    if not isinstance(name := env.take("env_name"), str) or name not in _GAMES:
        raise UserError(
            f"env.env_name={name!r} is not supported. {suggestion(str(name), [*_GAMES, 'aie'])}"
        )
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


def _method(ermas: Section, sizes: Sizes) -> Settings:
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
