"""An episode or a schedule as a GIF or an MP4."""

import functools
import importlib.util
import itertools
import math
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from PIL import Image, ImageDraw

from coterie.core import rollout
from coterie.core.bouts import Judge
from coterie.core.devices import seed_key
from coterie.core.env import NOBODY, Env
from coterie.core.errors import UserError
from coterie.core.files import atomically
from coterie.core.host import finish
from coterie.methods.base import Lineup
from coterie.scheduling import drawing
from coterie.scheduling.schedule import Schedule

MOST_PANELS = 12
_SHORTEST_FRAME_SECONDS = 0.04
_WIDEST_SHEET = 960


def check_video_path(path: Path) -> None:
    if path.suffix.lower() not in (".gif", ".mp4"):
        raise UserError(f"--out {path}: a video's name must end in .gif or .mp4.")
    if path.suffix.lower() == ".mp4" and not importlib.util.find_spec("imageio_ffmpeg"):
        raise UserError("MP4 needs the package imageio-ffmpeg. Install it, or write a .gif.")


def write_video(
    env: Env, lineups: Sequence[Lineup], judge: Judge, path: Path, *, seed: int, seconds: float
) -> dict[str, Any]:
    """At the pace of simulated time, until the episode ends or `seconds` of video are made.

    Several lineups play the same episode side by side.
    """
    env = env.fork(drawn=True)
    stride = max(1, round(_SHORTEST_FRAME_SECONDS / env.seconds_per_step))
    reset_key, key = jax.random.split(seed_key(seed))
    begin = jax.jit(functools.partial(rollout.begin_playthrough, env))
    plays = [finish(begin(lineup.memory, reset_key)) for lineup in lineups]

    def frames(index: int) -> Iterator[np.ndarray]:
        actor, play = lineups[index].actor, plays[index]
        advance = jax.jit(functools.partial(rollout.continue_playthrough, env, actor, key=key))
        yield env.render(jax.device_get(play.episode.state))
        while not play.ended and play.episode.length * env.seconds_per_step < seconds:
            plays[index] = play = finish(advance(play))
            if play.ended or play.episode.length % stride == 0:
                yield env.render(jax.device_get(play.episode.state))

    films = [frames(index) for index in range(len(lineups))]
    write_frames(
        path, _side_by_side(films) if films[1:] else films[0], stride * env.seconds_per_step
    )
    play, episode = plays[0], plays[0].episode
    result: dict[str, Any] = {
        "video": str(path),
        "steps": max(int(each.episode.length) for each in plays),
        "return": float(np.mean([each.episode.returns for each in plays])),
    }
    if "return" in (figures := jax.jit(env.episode_figures)(episode.state)):
        result["return"] = float(figures["return"])
    if plays[1:]:
        result["returns"] = [float(each.episode.returns[0]) for each in plays]
    if len(episode.returns) == 2 and play.ended:
        winner = int(
            judge.decide(env, env.verdict(episode.state), episode.returns, play.failed).winner
        )
        result |= {
            "returns": episode.returns.tolist(),
            "winner": None if winner == NOBODY else winner,
        }
    return result


def write_schedule_video(schedule: Schedule, path: Path, seconds: float) -> dict[str, Any]:
    count = max(2, round(seconds / _SHORTEST_FRAME_SECONDS / 2))
    write_frames(path, drawing.frames(schedule, count), seconds / count)
    return {"video": str(path), "makespan": schedule.makespan}


def write_frames(path: Path, frames: Iterator[np.ndarray], frame_seconds: float) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomically(path) as scratch:
        write = _write_gif if path.suffix.lower() == ".gif" else _write_mp4
        write(scratch, frames, frame_seconds)


def _side_by_side(films: Sequence[Iterator[np.ndarray]]) -> Iterator[np.ndarray]:
    """In numbered panels. A film that has ended stays on its last frame."""
    columns, sheet = math.ceil(len(films) ** 0.5), None
    for frames in itertools.zip_longest(*films):
        if sheet is None:
            scale = min(1, _WIDEST_SHEET / columns / frames[0].shape[1])
            height, width = (int(scale * side) for side in frames[0].shape[:2])
            sheet = Image.new("RGB", (columns * width, -(-len(films) // columns) * height), "white")
        for number, frame in enumerate(frames):
            if frame is not None:
                panel = Image.fromarray(frame).resize((width - 2, height - 2))
                outlined: Any = {"font_size": 15, "stroke_width": 2, "stroke_fill": "black"}
                ImageDraw.Draw(panel).text((8, 6), f"skill {number}", "white", **outlined)
                sheet.paste(panel, (number % columns * width + 1, number // columns * height + 1))
        yield np.array(sheet)


def _write_gif(path: Path, frames: Iterator[np.ndarray], frame_seconds: float) -> None:
    images = (Image.fromarray(frame).quantize(128, Image.Quantize.FASTOCTREE) for frame in frames)
    next(images).save(
        path, "GIF", save_all=True, append_images=images, duration=1000 * frame_seconds, loop=0
    )


def _write_mp4(path: Path, frames: Iterator[np.ndarray], frame_seconds: float) -> None:
    import imageio_ffmpeg

    first = next(frames)
    size = "{1}x{0}".format(*first.shape)
    source = f"-f rawvideo -pix_fmt rgb24 -s {size} -r {1 / frame_seconds} -i -"
    target = "-vf pad=ceil(iw/2)*2:ceil(ih/2)*2 -pix_fmt yuv420p -f mp4 -loglevel error"
    command = [imageio_ffmpeg.get_ffmpeg_exe(), *source.split(), *target.split(), f"file:{path}"]
    # imageio's own writer forks, which can deadlock a process that has started JAX.
    with subprocess.Popen(command, stdin=subprocess.PIPE) as encoder:
        assert encoder.stdin
        for frame in itertools.chain([first], frames):
            encoder.stdin.write(frame.tobytes())
    if encoder.returncode:
        raise UserError("ffmpeg could not write the video; its message is above. Try a .gif.")
