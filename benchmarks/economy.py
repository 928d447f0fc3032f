"""The economy's speed: stepping on one core, and the whole training loop on all."""

import argparse
import json
import os
import sys
import time
from typing import Any

from processes import measure, train

_STEPS = 200


def stepping(options: dict[str, Any], worlds: int) -> float:
    """World steps for each CPU-second, with draws, observations and masks, given random actions."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    import jax

    from coterie.core.devices import seed_key
    from coterie.envs.economy.env import Economy

    env = Economy(starting_agent_coin=10, **options)  # with coin, so that the market is busy

    def advance(state: Any, actions: Any, key: Any) -> Any:
        state, step = env.step(state, actions, key=key)
        return jax.lax.optimization_barrier((state, env.observe(state), step.reward))

    def choose(key: Any) -> Any:
        def one(state: Any, key: Any) -> Any:
            views, (ours, theirs) = env.observe(state), jax.random.split(key)
            actions = {
                name: jax.vmap(x.action.sample)(jax.random.split(ours, x.agents), views[name].mask)
                for name, x in env.roles.items()
            }
            after = advance(state, actions, theirs)
            return after[0], (actions, theirs)

        first = env.reset(key)
        return first, jax.lax.scan(one, first, jax.random.split(key, _STEPS))[1]

    def replay(first: Any, given: Any) -> Any:
        start = advance(first, *jax.tree.map(lambda x: x[0], given))
        later = jax.tree.map(lambda x: x[1:], given)
        return jax.lax.scan(lambda last, now: (advance(last[0], *now), None), start, later)[0]

    recorded = jax.jit(jax.vmap(choose))(jax.random.split(seed_key(0), worlds))
    play = jax.jit(jax.vmap(replay))
    jax.block_until_ready(play(*recorded))
    started = time.process_time()
    for _ in range(10):
        jax.block_until_ready(play(*recorded))
    return 10 * worlds * _STEPS / (time.process_time() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["stepping", "training"])
    parser.add_argument("--step", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step:
        return print(json.dumps({"speed": stepping(options.step, 64)}))
    sizes = [
        (4, 25, "compact"),
        (4, 25, "published"),
        (40, 40, "published"),
        (100, 64, "published"),
    ]
    for workers, side, observation in sizes if "stepping" in options.parts else ():
        world = {"n_agents": workers, "world_size": [side, side], "observation": observation}
        run = measure(sys.executable, __file__, "--step", json.dumps(world))
        print(f"stepping {world}: {run.result['speed']:,.0f} steps a CPU-second", flush=True)
    for arguments in (
        ("economy-planner", "steps=1e6"),
        ("economy-planner", "steps=128_000", "env.n_agents=40", "env.world_size=40,40"),
        ("economy-planner", "steps=64_000", "env.n_agents=100", "env.world_size=64,64"),
        ("economy-paper", "steps=18_000"),
    ) * ("training" in options.parts):
        run = train(*arguments, "eval.every=1e7", "eval.episodes=2", "log.report=false")
        print(
            f"{' '.join(arguments)}: {run.result['steps_per_second']:,.0f} steps/s, "
            f"{run.peak_megabytes:,.0f} MB, starts in {run.first_progress_seconds:.0f} s",
            flush=True,
        )
    return None


if __name__ == "__main__":
    main()
