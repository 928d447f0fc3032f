"""One episode of a saved run: who plays in it, and whether it becomes a video or a dense log."""

from pathlib import Path
from typing import Any

import jax

from coterie.core.devices import find_devices, seed_key
from coterie.core.env import Env
from coterie.methods.contest import bout_lineup, side_of
from coterie.methods.team import as_trained
from coterie.reporting.video import MOST_PANELS, check_video_path, write_video
from coterie.runs.dense_logs import DenseLogger
from coterie.runs.guests import Guests
from coterie.runs.referee import judge_of
from coterie.runs.reuse import RenderOptions
from coterie.runs.saved import Run


def render_episode(
    run: Run, env: Env, options: RenderOptions, against: str | None, path: Path
) -> dict[str, Any]:
    method, teams, member = run.method, run.teams_of(options.seed), options.member or 0
    run.member(member, options.seed)
    if path.suffix.lower() == ".json" and not against:
        logger = DenseLogger(method, env, greedy=options.greedy)
        return logger.write(teams, seed_key(options.episode), path)
    check_video_path(path)
    env = as_trained(env, teams)
    if opponent := against or method.usual_opponent():
        theirs = Guests(env, run.folder, begun=not against).side(opponent)
        ours = side_of(teams, method.pair(teams, member))
        lineups = [bout_lineup(env, ours, theirs, greedy=options.greedy)]
    else:
        together = method.repertoire and options.member is None
        shown = teams[0].members[:MOST_PANELS] if together else (member,)
        lineups = [method.lineup(env, teams, x, greedy=options.greedy) for x in shown]
    with jax.default_device(find_devices("cpu", on_host=True)[0]):
        return write_video(
            env, lineups, judge_of(method), path, seed=options.episode, seconds=options.seconds
        )
