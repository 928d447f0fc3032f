"""Pictures as SVG, and their data as CSV."""

import io
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from coterie.analysis.intervals import mean_curve
from coterie.analysis.pictures import Clouds, Curves, Picture, Points, Shares
from coterie.core.colours import COLOURS
from coterie.core.files import as_csv

_DASHES = ["-", "--", ":", "-."]
_MOST_POINTS, _MOST_LEGEND_ENTRIES, _MOST_LABELLED_CELLS = 500, 16, 12
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "coterie",
    "text.parse_math": False,  # a `$` in a name is only a dollar sign
    "font.size": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def draw(picture: Picture) -> tuple[str, str]:
    """Its SVG and its CSV."""
    with mpl.rc_context(STYLE):
        figure = Figure(figsize=(5.6, 3.5))
        painters: Any = {Curves: _curves, Shares: _shares, Points: _points, Clouds: _clouds}
        table = painters[type(picture)](figure, picture)
        svg = io.StringIO()
        figure.savefig(
            svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type", "Format"))
        )
    return svg.getvalue(), as_csv(table)


def _curves(figure: Figure, picture: Curves) -> list[Sequence[Any]]:
    axes, in_time = figure.add_axes((0.16, 0.15, 0.81, 0.81)), picture.along == "steps"
    table: list[Sequence[Any]] = [
        ("curve", "step" if in_time else picture.along, "mean", "low", "high")
    ]
    lines = []
    for index, curve in enumerate(picture.curves):
        mean = mean_curve(curve.values)
        table += [
            (curve.label, *row)
            for row in zip(curve.steps, mean.value, mean.low, mean.high, strict=True)
        ]
        known = np.flatnonzero(np.isfinite(mean.value))
        shown = known[np.linspace(0, len(known) - 1, min(len(known), _MOST_POINTS), dtype=int)]
        dash, colour = divmod(index, len(COLOURS))
        style: Any = {"color": COLOURS[colour], "marker": "o" * (len(shown) < 3 or picture.marked)}
        style |= (
            {"color": "black", "ls": "--", "marker": ""}
            if curve.guide
            else {"ls": _DASHES[dash % 4]}
        )
        lines += axes.plot(curve.steps[shown], mean.value[shown], **style)
        if np.isfinite(mean.low).any():
            band = (curve.steps[shown], mean.low[shown], mean.high[shown])
            axes.fill_between(*band, color=COLOURS[colour], alpha=0.18, linewidth=0)
    if picture.compressed:
        axes.set_yscale("symlog", linthresh=1, linscale=1.5)
        axes.yaxis.set_major_formatter("{x:g}")
    axes.set(xlabel=shortened(picture.along, 60), ylabel=picture.unit)
    if in_time:
        axes.set_xlim(0, None)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.2)
    if 1 < len(lines) <= _MOST_LEGEND_ENTRIES:
        labels = [shortened(curve.label, 40) for curve in picture.curves]
        axes.legend(
            lines, labels, framealpha=0.7, edgecolor="none", fontsize=10, ncols=1 + len(lines) // 9
        )
    return table


def _points(figure: Figure, picture: Points) -> list[Sequence[Any]]:
    axes, (across, up, colour) = figure.add_axes((0.16, 0.15, 0.76, 0.81)), picture.values.T
    dots = axes.scatter(across, up, 90 if picture.numbered else 22, colour, cmap="viridis")
    figure.colorbar(dots, label=picture.axes[2])
    for number, place in enumerate(picture.values[:, :2] if picture.numbered else ()):
        axes.annotate(str(number), place, (6, 6), textcoords="offset points")
    axes.set(xlabel=picture.axes[0], ylabel=picture.axes[1])
    axes.margins(0.12)
    axes.grid(alpha=0.2)
    return [picture.axes, *picture.values.tolist()]


def _clouds(figure: Figure, picture: Clouds) -> list[Sequence[Any]]:
    axes, groups = figure.add_axes((0.16, 0.15, 0.81, 0.81)), picture.groups.items()
    dots = [
        axes.scatter(points[:, 0], points[:, 1], 50, COLOURS[index % len(COLOURS)], zorder=2)
        for index, points in enumerate(picture.groups.values())
    ]
    axes.margins(0.25)
    across, up = np.linspace(*axes.get_xlim()), np.linspace(*axes.get_ylim())
    axes.contour(across, up, np.outer(up, across), colors="#dddddd", linewidths=1, zorder=1)
    axes.set(xlabel=picture.across, ylabel=picture.up)
    if len(dots) <= _MOST_LEGEND_ENTRIES:
        labels = [shortened(label, 40) for label in picture.groups]
        axes.legend(dots, labels, framealpha=0.7, edgecolor="none", fontsize=10)
    rows = [(label, *point) for label, points in groups for point in points.tolist()]
    return [("run", picture.across, picture.up), *rows]


def _shares(figure: Figure, picture: Shares) -> list[Sequence[Any]]:
    axes = figure.add_axes((0.17, 0.22, 0.78, 0.74))
    cells = axes.pcolormesh(
        picture.values, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=0.5
    )
    figure.colorbar(cells, format=lambda share, _: f"{share:.0%}")
    for axis, names in ((axes.xaxis, picture.columns), (axes.yaxis, picture.rows)):
        ticks = range(0, len(names), -(-len(names) // _MOST_LABELLED_CELLS))
        axis.set_ticks(
            [tick + 0.5 for tick in ticks], [shortened(names[tick], 12) for tick in ticks]
        )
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


def shortened(label: str, most: int) -> str:
    label = "".join(letter if letter.isprintable() else " " for letter in label)
    return label if len(label) <= most else "…" + label[1 - most :]
