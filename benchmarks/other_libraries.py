"""One timed job in Rejax, SBX or Stable-Baselines3; prints one line of JSON.

Runs in the environment built from `benchmarks/requirements.txt`, with Coterie added for its arena.
Each workload does the work of the preset of the same name. Compilation and warm-up
steps are left out of the rates, as they are from ours.
"""

import argparse
import importlib
import json
import math
import os
import time
from typing import Any

TIMED_SECONDS = 8.0
WARM_UP_STEPS = 1000
PPO_SIZES = {"bench-ppo": (16, 250), "gpu-ppo": (4096, 200)}  # environments and rounds


def rejax_rate(workload: str) -> dict[str, Any]:
    import jax
    import rejax

    common = {"env": "CartPole-v1", "skip_initial_evaluation": True}
    if workload in PPO_SIZES:
        envs, rounds = PPO_SIZES[workload]
        steps = envs * 128 * rounds
        algorithm = rejax.PPO.create(
            **common,
            total_timesteps=steps,
            eval_freq=steps,
            num_envs=envs,
            num_steps=128,
            num_epochs=4,
            num_minibatches=4,
            max_grad_norm=0.5,
            agent_kwargs={"activation": "tanh", "hidden_layer_sizes": (64, 64)},
        )
    else:
        steps = 10_000
        algorithm = rejax.DQN.create(
            **common,
            total_timesteps=steps,
            eval_freq=steps,
            num_envs=1,
            batch_size=64,
            buffer_size=100_000,
            fill_buffer=0,
            ddqn=False,
            agent_kwargs={"activation": "relu"},
        )
    algorithm = algorithm.replace(eval_callback=lambda *_: 0.0)
    key = jax.random.PRNGKey(0)
    train = jax.jit(algorithm.train).lower(key).compile()
    started = time.perf_counter()
    jax.block_until_ready(train(key))
    rate = steps / (time.perf_counter() - started)
    return {"steps_per_second": rate, "device": jax.default_backend()}


def baselines_model(library: str, workload: str) -> Any:
    """SBX and Stable-Baselines3 share their constructors."""
    from stable_baselines3.common.env_util import make_vec_env

    module = importlib.import_module(library)
    if workload == "bench-ppo":
        envs = make_vec_env("CartPole-v1", n_envs=16)
        return module.PPO("MlpPolicy", envs, n_steps=128, n_epochs=4, batch_size=512, seed=0)
    if workload == "sumo-ants":
        import torch

        import coterie

        def arena() -> Any:
            return coterie.to_gymnasium(
                workload, physics="coarse", against=f"pretrained:{workload}"
            )

        network = {"net_arch": [128, 128], "activation_fn": torch.nn.ReLU}
        envs, sizes = make_vec_env(arena, n_envs=4), {"n_steps": 4096, "batch_size": 2048}
        return module.PPO("MlpPolicy", envs, n_epochs=2, policy_kwargs=network, seed=0, **sizes)
    if workload == "bench-dqn":
        env, learner = "CartPole-v1", module.DQN
        options = {"batch_size": 64, "train_freq": 1, "buffer_size": 100_000}
        widths = [64, 64]
    elif workload == "diverse":  # one skill's update: four critics, and 6 steps for each
        envs, network = (
            make_vec_env("Walker2d-v5", n_envs=6),
            {"net_arch": [256, 256], "n_critics": 4},
        )
        return module.SAC("MlpPolicy", envs, batch_size=60, policy_kwargs=network, seed=0)
    else:
        env, learner = "HalfCheetah-v5", module.SAC
        options = {"batch_size": 256, "train_freq": 8, "gradient_steps": 8}
        widths = [150, 200]
    return learner(
        "MlpPolicy",
        env,
        learning_starts=WARM_UP_STEPS,
        policy_kwargs={"net_arch": widths},
        seed=0,
        **options,
    )


def baselines_rate(library: str, workload: str) -> float:
    model = baselines_model(library, workload)
    stretch = {"bench-ppo": 8192, "sumo-ants": 16_384}.get(workload, 400)
    model.learn(stretch if workload == "sumo-ants" else WARM_UP_STEPS + stretch)
    steps, started = model.num_timesteps, time.perf_counter()
    while time.perf_counter() - started < TIMED_SECONDS:
        model.learn(stretch, reset_num_timesteps=False)
    return (model.num_timesteps - steps) / (time.perf_counter() - started)


def sbx_time_to_return(target: float, seed: int, patience: float) -> dict[str, Any]:
    """Seconds until 5 greedy episodes of SBX's default SAC average `target`; those are untimed."""
    from sbx import SAC
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    model = SAC("MlpPolicy", "HalfCheetah-v5", seed=seed)
    test_envs = make_vec_env("HalfCheetah-v5", n_envs=5, seed=1000 + seed)
    seconds, score = 0.0, -math.inf
    while score < target and seconds < patience:
        started = time.perf_counter()
        model.learn(5000, reset_num_timesteps=False)
        seconds += time.perf_counter() - started
        score = float(evaluate_policy(model, test_envs, n_eval_episodes=5)[0])
    return {"seconds": seconds, "steps": model.num_timesteps, "return": score}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=["rejax", "sbx", "stable_baselines3"])
    parser.add_argument(
        "workload", choices=[*PPO_SIZES, "bench-dqn", "bench-sac", "sumo-ants", "diverse", "race"]
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--target", type=float, default=5000)
    parser.add_argument(
        "--patience", type=float, default=math.inf, help="seconds until a race is given up"
    )
    parser.add_argument("--one-core", action="store_true")
    arguments = parser.parse_args()
    if arguments.one_core:
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    if arguments.workload == "race":
        result = sbx_time_to_return(arguments.target, arguments.seed, arguments.patience)
    elif arguments.library == "rejax":
        result = rejax_rate(arguments.workload)
    else:
        result = {"steps_per_second": baselines_rate(arguments.library, arguments.workload)}
    print(json.dumps(result))


if __name__ == "__main__":
    main()
