"""The original's names for files of weights, as our runs."""

import re
from collections.abc import Mapping
from pathlib import Path

from coterie.runs.folder import RunFolder
from coterie.runs.original.sections import Remarks

_WEIGHTS = re.compile(r"(.*?)(?:/(?:agent|planner)\.tf\.weights\.global-step-(\d+|latest))?")
_PLACEHOLDER = re.compile(r"YOUR_[A-Z_]+|AIE_[A-Z]+_AGENT_WEIGHTS")


def run_named(weights: str, bind: Mapping[str, str], remarks: Remarks) -> str:
    place, step = _WEIGHTS.fullmatch(weights).groups()  # type: ignore[union-attr]
    name, path = place.partition("/")[0], Path(place)
    if name in bind:
        remarks.bound.add(name)
        path = Path(bind[name] + place.removeprefix(name))
    elif _PLACEHOLDER.fullmatch(name):
        remarks.unbound.add(name)
    elif path.name == "ckpts" and not RunFolder(path.parent).holds_run():
        path = "runs" / path  # where training the earlier phase's config puts it
        remarks.unbound |= set() if RunFolder(path.parent).holds_run() else {name}
    folder = RunFolder(path.parent if path.name in ("checkpoints", "ckpts") else path)
    if step in (None, "latest") or "@" in path.name or _is_its_end(folder, int(step)):
        return str(folder.path)
    return f"{folder.path}@{step}"


def _is_its_end(folder: RunFolder, step: int) -> bool:
    """Whether a finished run kept no policy at or after that step but its final one."""
    kept = [int(name) for name in folder.kept_policies() if name.isdigit()]
    return folder.summary.exists() and step > max(kept, default=0)
