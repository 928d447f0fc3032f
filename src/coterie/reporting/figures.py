"""Pictures as SVG, and their data as CSV."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from coterie.analysis.intervals import mean_curve
from coterie.analysis.pictures import Curves, Picture, Shares

_COLOURS = ["#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#6b6b6b", "#7a4fa3"]
_DASHES = ["-", "--", ":", "-."]
_MOST_POINTS, _MOST_LEGEND_ENTRIES, _MOST_LABELLED_CELLS = 500, 16, 12
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "coterie",
    "text.parse_math": False,  # a `$` in a name is only a dollar sign
    "font.size": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def draw(picture: Picture) -> tuple[str, str]:
    """Its SVG and its CSV."""
    with mpl.rc_context(_STYLE):
        figure = Figure(figsize=(5.6, 3.5))
        table = (
            _curves(figure, picture) if isinstance(picture, Curves) else _shares(figure, picture)
        )
        svg = io.StringIO()
        figure.savefig(
            svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type", "Format"))
        )
    return svg.getvalue(), as_csv(table)


def as_csv(rows: Iterable[Sequence[Any]]) -> str:
    def cell(value: Any) -> Any:
        if isinstance(value, str):  # a spreadsheet would run text that starts like a formula
            return "'" + value if value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
        return "" if value is None or np.isnan(value) else value

    text = io.StringIO()
    csv.writer(text).writerows(map(cell, row) for row in rows)
    return text.getvalue()


def _curves(figure: Figure, picture: Curves) -> list[Sequence[Any]]:
    axes = figure.add_axes((0.16, 0.15, 0.81, 0.81))
    table: list[Sequence[Any]] = [("curve", "step", "mean", "low", "high")]
    lines = []
    for index, curve in enumerate(picture.curves):
        mean = mean_curve(curve.values)
        table += [
            (curve.label, *row)
            for row in zip(curve.steps, mean.value, mean.low, mean.high, strict=True)
        ]
        known = np.flatnonzero(np.isfinite(mean.value))
        shown = known[np.linspace(0, len(known) - 1, min(len(known), _MOST_POINTS), dtype=int)]
        dash, colour = divmod(index, len(_COLOURS))
        style: Any = {"color": _COLOURS[colour], "marker": "o" if len(shown) < 3 else ""}
        lines += axes.plot(curve.steps[shown], mean.value[shown], ls=_DASHES[dash % 4], **style)
        if np.isfinite(mean.low).any():
            band = (curve.steps[shown], mean.low[shown], mean.high[shown])
            axes.fill_between(*band, color=_COLOURS[colour], alpha=0.18, linewidth=0)
    if picture.compressed:
        axes.set_yscale("symlog", linthresh=1, linscale=1.5)
        axes.yaxis.set_major_formatter("{x:g}")
    axes.set(xlabel="steps", ylabel=picture.unit, xlim=(0, None))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.2)
    if 1 < len(lines) <= _MOST_LEGEND_ENTRIES:
        labels = [_short(curve.label, 40) for curve in picture.curves]
        axes.legend(
            lines, labels, framealpha=0.7, edgecolor="none", fontsize=10, ncols=1 + len(lines) // 9
        )
    return table


def _shares(figure: Figure, picture: Shares) -> list[Sequence[Any]]:
    axes = figure.add_axes((0.17, 0.22, 0.78, 0.74))
    cells = axes.pcolormesh(
        picture.values, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=0.5
    )
    figure.colorbar(cells, format=lambda share, _: f"{share:.0%}")
    for axis, names in ((axes.xaxis, picture.columns), (axes.yaxis, picture.rows)):
        ticks = range(0, len(names), -(-len(names) // _MOST_LABELLED_CELLS))
        axis.set_ticks([tick + 0.5 for tick in ticks], [_short(names[tick], 12) for tick in ticks])
    axes.tick_params("x", labelrotation=35 if len(picture.columns) > 5 else 0)
    axes.set(xlabel=picture.column_title, ylabel=picture.row_title, ylim=(len(picture.rows), 0))
    if len(picture.columns) <= _MOST_LABELLED_CELLS:
        for (row, column), share in np.ndenumerate(picture.values):
            ink = "white" if share > 0.55 else "black"
            axes.text(
                column + 0.5,
                row + 0.5,
                "" if np.isnan(share) else f"{share:.0%}",
                ha="center",
                va="center",
                color=ink,
                fontsize=11 if len(picture.columns) < 7 else 7,
            )
    rows = [(name, *values) for name, values in zip(picture.rows, picture.values, strict=True)]
    return [(picture.row_title, *picture.columns), *rows]


def _short(label: str, most: int) -> str:
    label = "".join(letter if letter.isprintable() else " " for letter in label)
    return label if len(label) <= most else "…" + label[1 - most :]
