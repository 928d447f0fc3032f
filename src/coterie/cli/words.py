"""The verbs' results, as text for a person."""

import json
import shutil
import textwrap
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from coterie.core.numbers import interval_text

_MOST_LIST_ITEMS, _MOST_TASK_ROWS = 8, 200

_SOCIAL = ("social/productivity", "social/equality")  # of an economy's many figures

Result = dict[str, Any]


def catalogue(result: Result) -> str:
    if "options" in result:
        options = result["options"]
        return _described(
            {f"{o['key']}={json.dumps(o['default'])}": o["description"] for o in options}
        )
    parts = [f"{kind.capitalize()}\n{_described(named)}" for kind, named in result.items() if named]
    return "\n\n".join(
        [*parts, "`coterie list NAME` shows the options of one; `config`, the general ones."]
    )


def config(result: Result) -> str:
    from coterie.core.yaml_text import dump_yaml

    return dump_yaml(result).rstrip()


def results(result: Result) -> str:
    final = result["final"]
    dull = {"lengths", "against", "tournament", "descriptors", "adaptation"}
    if not any(row.get("failed_episodes") for row in final):
        dull.add("failed_episodes")
    if len(final[0].get("returns", ())) == 1:
        dull.add("returns")
    keys = [key for key in final[0] if key not in dull and ("/" not in key or key in _SOCIAL)]
    table = _table([keys, *([_cell(row[key]) for key in keys] for row in final)])
    details = {"against": _bouts, "adaptation": _adaptation, "by_skill/pay": _by_skill}
    return "\n\n".join([table, *(say(final) for key, say in details.items() if key in final[0])])


def summary(result: Result, run: Any) -> str:
    report = run.folder.report
    speed = (
        f"{result['steps']:,} steps in {result['seconds']:,.1f} s, of which "
        f"{result['compile_seconds']:.1f} s compiling; {result['steps_per_second']:,.0f} steps/s.\n"
        + (f"Report: {report}" if report.exists() else f"Run: {run.path}")
    )
    return "\n\n".join([results(result), *([_beside(run)] if run.config.log.beside else []), speed])


def comparison(result: Result) -> str:
    rows = [["run", "score", "interquartile mean", "95% interval"]]
    rows += [[r["run"], r["score"], _cell(r["value"]), interval_text(r)] for r in result["scores"]]
    rows += [
        [f"{r['run']} - {r['against']}", r["score"], f"{r['value']:+,.2f}", interval_text(r)]
        for r in result["differences"]
    ]
    return "\n\n".join([_table(rows), *result["notes"], f"Report: {result['report']}"])


def audit(result: Result) -> str:
    final = result["final"]
    rows = [["seed", "role", "seat", "return", "gain", "95% interval", "the gain is"]]
    for seed in final:
        for agent in seed["agents"]:
            kind, interval = (
                ("exact", "") if agent["exact"] else ("a lower bound", interval_text(agent, 3))
            )
            place = [str(seed["seed"]), agent["role"], str(agent["seat"])]
            rows.append([*place, _fine(agent["return"]), _fine(agent["gain"]), interval, kind])
    parts = [_table(rows)]
    if not final[0]["exact"]:
        parts.append("These are trained deviators' gains. More steps may find larger ones.")
    if "worst_case" in final[0]:
        keys = [
            "seed",
            "planner_choice",
            "nominal",
            "planner_return",
            "worst_case",
            "worst_case_by_choice",
        ]
        parts.append(_table([keys, *([_fine(seed.get(key)) for key in keys] for seed in final)]))
        parts.append(
            f"With ε = {final[0]['epsilon']:g}, the worst case is exact over coarse correlated "
            "equilibria.\n"
            "Against agents who cannot correlate, it is a certified lower bound."
        )
    return "\n\n".join(parts)


def sweep(result: Result) -> str:
    runs = result["runs"]
    keys = list(runs[0]["values"])
    scores = list(dict.fromkeys(name for run in runs for name in run["scores"]))

    def score(found: Result | None) -> str:
        text = f"{_fine(found['value'])} ({interval_text(found, 3)})" if found else "-"
        return text.removesuffix(" ()")

    rows = [
        [
            *(str(run["values"][key]) for key in keys),
            run["status"],
            *(score(run["scores"].get(name)) for name in scores),
        ]
        for run in runs
    ]
    return f"{_table([[*keys, 'status', *scores], *rows])}\n\nReport: {result['report']}"


def bench(result: Result) -> str:
    def found(run: Result) -> str:
        if "steps_per_second" in run:
            return f"{run['steps_per_second']:,.0f} steps/s"
        return f"{run['figure']}: {_fine(run['value'])}" if "figure" in run else ""

    rows = [
        [run["run"], run.get("preset", ""), run["status"], _cell(run.get("seconds")), found(run)]
        for run in result["runs"]
    ]
    table = _table([["job", "preset", "status", "seconds", "result"], *rows])
    return f"{table}\n\n{result['devices']} × {result['model']}, JAX {result['jax']}."


def stress(result: Result) -> str:
    rows = [["planner", "key", "level", "its return", "95% interval"]]
    for row in result["returns"] + result["differences"]:
        planner = " - ".join(row[key] for key in ("planner", "against") if key in row)
        rows.append(
            [planner, row["key"], str(row["level"]), _fine(row["value"]), interval_text(row, 3)]
        )
    return f"{_table(rows)}\n\nReport: {result['report']}"


def exported(result: Result) -> str:
    rows = [
        [side, name, array["dtype"], " × ".join(map(str, array["shape"]))]
        for side in ("input", "output")
        for name, array in result[f"{side}s"].items()
    ]
    return f"Wrote {result['file']}.\n\n{_table([['', 'name', 'type', 'shape'], *rows])}"


def video(result: Result) -> str:
    if "dense_log" in result:
        return f"Wrote {result['dense_log']}: {result['steps']} steps."
    if "makespan" in result:
        return f"Wrote {result['video']}: makespan {result['makespan']:.6g}."
    if "winner" in result:
        winner = "nobody" if result["winner"] is None else f"seat {result['winner']}"
        return f"Wrote {result['video']}: {result['steps']} steps, won by {winner}."
    return f"Wrote {result['video']}: {result['steps']} steps, return {result['return']:,.2f}."


def schedule(result: Result) -> str:
    tasks = sorted(result["tasks"].items(), key=lambda item: item[1]["start"])
    rows = [
        [name, f"{task['start']:.6g}", f"{task['end']:.6g}", ", ".join(task["coalition"])]
        for name, task in tasks[:_MOST_TASK_ROWS]
    ]
    lines = [_table([["task", "start", "end", "robots"], *rows])]
    if len(tasks) > _MOST_TASK_ROWS:
        lines.append(f"... and {len(tasks) - _MOST_TASK_ROWS:,} more. --out writes them all.")
    makespan = result["makespan"]
    gap = "" if result["gap"] is None else f" {result['gap']:.1%}"
    lines.append(
        f"\nMakespan {makespan:.6g},{gap} above the lower bound of {result['lower_bound']:.6g}."
    )
    if result["method"] != "check":
        stopped = ", stopped early" * result.get("interrupted", False)
        lines.append(f"Found by the {result['method']} in {result['seconds']:.1f} s{stopped}.")
    elif result.get("claim_holds", True):
        lines.append("The schedule is valid.")
    else:
        lines.append(
            f"The routes are valid, but the file claims a makespan of {result['claimed']:.6g}."
        )
    if result["ignored"]:
        lines.append(f"Ignored in the instance: {', '.join(map(repr, result['ignored']))}.")
    return "\n".join(lines)


def _bouts(final: Sequence[Result]) -> str:
    def share(count: int, total: int, interval: Sequence[float]) -> str:
        return f"{count / total:.0%} ({interval[0]:.0%} to {interval[1]:.0%})" if total else "-"

    rows = [
        [
            "seed",
            "opponent",
            "wins",
            "losses",
            "draws",
            "won (95% interval)",
            "of decided",
            "by seat",
        ]
    ]
    for result in final:
        for each in result["against"]:
            lineage = f" (lineage {each['lineage']})" if "lineage" in each else ""
            counts, intervals = [each[key] for key in rows[0][2:5]], each["intervals"]
            rows.append(
                [
                    *map(str, [result["seed"], each["opponent"] + lineage, *counts]),
                    share(counts[0], sum(counts), intervals["wins"]),
                    share(counts[0], sum(counts[:2]), intervals["decided"]),
                    ", ".join("{wins}-{losses}-{draws}".format(**seat) for seat in each["seats"]),
                ]
            )
    return _table(rows)


def _adaptation(final: Sequence[Result]) -> str:
    columns = ("levels", "chosen_skill", "chosen_return", "skill_0_return", "p_value")
    rows = [["seed", "test", "level", "chosen skill", "its return", "skill 0's", "p"]]
    for result in final:
        for name, test in result["adaptation"].items():
            for level in zip(*(test[key] for key in columns), strict=True):
                rows.append([str(result["seed"]), name, *map(_cell, level)])
    return _table(rows)


def _beside(run: Any) -> str:
    from coterie.reporting.comparison import compare, labelled, with_companions

    scores = compare(labelled(with_companions(run)))["scores"]
    rows = [
        [row["run"], _cell(row["value"]), interval_text(row)]
        for row in scores
        if row["score"] == "return"
    ]
    return _table([["run", "return", "95% interval"], *rows])


def _by_skill(final: Sequence[Result]) -> str:
    names = ("pay", "houses", "collected", "sold", "bought", "net_tax", "wealth", "utility")
    ranks = len(final[0]["by_skill/pay"])
    rows = [
        [f"{fmean(seed[f'by_skill/{name}'][rank] for seed in final):.1f}" for name in names]
        for rank in sorted({step * (ranks - 1) // 7 for step in range(8)})
    ]
    return _table([names, *rows])


def _fine(value: Any) -> str:
    return _cell(value, "{:.3f}")


def _cell(value: Any, form: str = "{:.2f}") -> str:
    if isinstance(value, list):
        return " ".join(_cell(item, form) for item in value[:_MOST_LIST_ITEMS]) + " ..." * (
            len(value) > _MOST_LIST_ITEMS
        )
    return form.format(value) if isinstance(value, float) else "-" if value is None else str(value)


def _table(rows: Sequence[Sequence[str]]) -> str:
    rows = [[cell if cell.isprintable() else repr(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _described(named: dict[str, str]) -> str:
    margin = max(map(len, named)) + 4
    width = max(shutil.get_terminal_size((120, 0)).columns, margin + 30)
    return "\n".join(
        textwrap.fill(
            text, width, initial_indent=f"  {name}".ljust(margin), subsequent_indent=" " * margin
        )
        or f"  {name}"
        for name, text in named.items()
    )
