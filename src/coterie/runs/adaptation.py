"""How a set of skills copes with a changed environment, with no further training."""

import contextlib
import json
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from coterie.analysis.history import Row, plain
from coterie.analysis.intervals import paired_p_value
from coterie.core.env import Env
from coterie.core.errors import UserError, suggestion
from coterie.core.files import write_text
from coterie.core.options import described
from coterie.runs.reuse import EvalOptions
from coterie.runs.saved import Run

Evaluate = Callable[[Mapping[str, Any]], list[Row]]  # changes to `env` -> a result for each seed


def adaptation_tests(run: Run, env: Env, options: EvalOptions) -> dict[str, tuple[str, list[Any]]]:
    """By name, the option to change and its levels."""
    if options.levels and (len(options.adapt) != 1 or options.adapt == ("all",)):
        raise UserError("levels needs exactly one test, such as adapt=gravity levels=1,2,3.")
    if options.adapt and not run.method.repertoire:
        raise UserError("adapt chooses among skills, so it needs a run of method.name=diverse.")
    if options.adapt and options.episodes < 2:
        raise UserError("adapt chooses on some episodes and scores on others. Give at least 2.")
    known, tests = env.adaptation_tests(), {}
    for name in known if options.adapt == ("all",) and known else options.adapt:
        if name not in known and not name.startswith("env."):
            hint = suggestion(name, known) if known else "This environment has none."
            raise UserError(
                f"adapt: there is no test {name!r}. {hint}\n"
                "For any option of the environment, write adapt=env.OPTION levels=1,2,3."
            )
        option, levels = known.get(name, (name.removeprefix("env."), ()))
        tests[name] = (option, plain(options.levels or levels))
        if not tests[name][1]:
            raise UserError(f"adapt={name} needs its levels, such as levels=1,2,3.")
    return tests


def adapted(option: str, levels: Sequence[Any], evaluate: Evaluate) -> list[Row]:
    """For each seed: lists over the levels."""
    choices = [[choice(x["each_return"]) for x in evaluate({option: level})] for level in levels]
    return [
        {"option": option, "levels": levels, **{key: [x[key] for x in own] for key in own[0]}}
        for own in zip(*choices, strict=True)
    ]


def choice(each_return: Any) -> Row:
    """From `[skills, episodes]`: the first half of the episodes chooses, and the rest scores.

    Scoring on the same ones would flatter a larger set. An episode that blew up counts as worst.
    """
    returns = np.array(each_return, float)
    returns = np.nan_to_num(returns, nan=np.nanmin(returns, initial=0.0))
    choosing, scoring = np.split(returns, [returns.shape[1] // 2], axis=1)
    chosen, medians = int(np.argmax(np.median(choosing, 1))), np.median(scoring, 1)
    return {
        "chosen_skill": chosen,
        "chosen_return": medians[chosen].item(),
        "skill_0_return": medians[0].item(),
        "p_value": paired_p_value(scoring[chosen] - scoring[0]),
    }


def keep_adaptation(run: Run, name: str, beside: Mapping[str, Any], by_seed: Sequence[Row]) -> None:
    """For the report, with the levels tried before. `beside` are other changes to `env`."""
    if run.which != "final" or run.output_folder != run.path:
        return
    title = ", ".join(
        [name, *(f"{key}={described(value)}" for key, value in sorted(beside.items()))]
    )
    earlier = kept_adaptations(run).get(title, by_seed)
    seeds = [_merged(old, new) for old, new in zip(earlier, by_seed, strict=True)]
    record = json.dumps({"test": title, "step": run.weights[1], "seeds": seeds})
    with contextlib.suppress(OSError):  # a run that cannot be written to still gets its answer
        run.folder.skills.mkdir(exist_ok=True)
        write_text(run.folder.skills / f"adaptation-{zlib.crc32(title.encode()):08x}.json", record)


def _merged(old: Row, new: Row) -> Row:
    kept = [index for index, level in enumerate(old["levels"]) if level not in new["levels"]]
    lists = new.keys() - {"option"}
    return new | {key: [*(old[key][index] for index in kept), *new[key]] for key in lists}


def kept_adaptations(run: Run) -> dict[str, list[Row]]:
    """By test, for each seed. Those of weights that have trained on since are left out."""
    records = map(_read, sorted(run.folder.skills.glob("adaptation-*.json")))
    return dict(sorted((x["test"], x["seeds"]) for x in records if x["step"] == run.weights[1]))


def _read(path: Path) -> Row:
    try:
        return json.loads(path.read_bytes())
    except ValueError:
        raise UserError(f"{path} is damaged. Delete it, and run its test again.") from None
