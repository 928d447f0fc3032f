"""The report: one HTML file that needs no network, with its figures and data beside it."""

import base64
import re
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any

from coterie.analysis.history import Row
from coterie.analysis.pictures import Picture
from coterie.core.errors import UserError
from coterie.core.files import as_csv, write_text
from coterie.core.numbers import interval_text
from coterie.core.yaml_text import dump_yaml
from coterie.reporting.adaptation import adaptation_curves
from coterie.reporting.comparison import compare, labelled, member_curves, metric_curves
from coterie.reporting.economy import different_worlds, regime_pictures, worker_pictures
from coterie.reporting.figures import draw
from coterie.reporting.tournament import tournament_pictures
from coterie.runs.saved import Run

_MOST_RUNS_IN_DETAIL = 8  # each has the same pictures in its own report
_HOW_TO_READ = (
    "Scores are interquartile means over seeds, and curves are means. Ranges and bands are 95% "
    "bootstrap intervals over seeds: one seed gives none, and a few give too narrow a one."
)
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222 }
body { max-width: 74rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #ddd }
h1, h2, td { overflow-wrap: anywhere }
.figures { display: grid; gap: 1.2rem }
.figures { grid-template-columns: repeat(auto-fill, minmax(min(23rem, 100%), 1fr)) }
figure { margin: 0 } img { width: 100% } figcaption { font-weight: 600 }
a { color: #0072b2; font-weight: 400; font-size: 0.85em; margin-left: 0.5em }
table { border-collapse: collapse; margin: 0.8rem 0; font-variant-numeric: tabular-nums }
th, td { padding: 0.25rem 1.4rem 0.25rem 0; text-align: left; border-bottom: 1px solid #eee }
p, summary { color: #555 } pre { background: #f6f6f3; padding: 0.8rem; overflow-x: auto }
"""


def write_report(runs: Sequence[Run], path: Path, notes: Sequence[str] = ()) -> dict[str, Any]:
    """Returns where it went, and the comparison."""
    named = labelled(runs)
    for run in named.values():
        if not run.histories:
            raise UserError(f"{run.path} has logged nothing yet, so there is nothing to report.")
    page = Page(", ".join(named) if len(named) <= 4 else f"{len(named)} runs")
    comparison = compare(named)
    page.add(
        "<p><i>return</i> and other scores are from the last evaluation; "
        "<i>average_reward</i> is the mean return of them all.</p>"
    )
    notes = [*notes, *different_worlds(named)]
    page.notes(notes)
    page.table("Scores", comparison["scores"])
    page.table("Differences", comparison["differences"])
    page.figures("Tax regimes", regime_pictures(named))
    page.figures("By skill", worker_pictures(named))
    page.figures("Learning", metric_curves(named, ["eval/return", "train/return", "train/length"]))
    for label, run in named.items() if len(named) <= _MOST_RUNS_IN_DETAIL else ():
        own = run.method.pictures(run.histories)
        page.figures(f"Inside {label}", [*tournament_pictures(run), *own, *member_curves(run)])
    page.figures("Adaptation", adaptation_curves(named))
    losses = {
        key: None for run in named.values() for key in run.metrics[-1] if key.startswith("loss/")
    }
    page.figures("Losses", metric_curves(named, list(losses)))
    page.add("<h2>Configs</h2>")
    for label, run in named.items():
        config = escape(dump_yaml(run.config.as_dict()))
        page.add(f"<details><summary>{escape(label)}</summary><pre>{config}</pre></details>")
    return {"report": str(path), "files": str(page.write(path)), "notes": notes, **comparison}


class Page:
    def __init__(self, title: str) -> None:
        self.parts = [f"<h1>{escape(title)}</h1>", f"<p>{_HOW_TO_READ}</p>"]
        self.files: dict[str, str] = {}

    def write(self, path: Path) -> Path:
        """Returns the folder of its figures and data."""
        beside = path.with_name(f"{path.stem}_files")
        beside.mkdir(parents=True, exist_ok=True)
        for name, text in self.files.items():
            (beside / name).write_text(text, "utf-8", newline="")
        write_text(path, self.html())
        return beside

    def notes(self, texts: Sequence[str]) -> None:
        self.parts += [f"<p>{escape(text)}</p>" for text in texts]

    def add(self, html: str) -> None:
        self.parts.append(html)

    def table(self, title: str, rows: Sequence[Row]) -> None:
        if not rows:
            return
        data = as_csv([list(rows[0]), *(list(row.values()) for row in rows)])
        self.add(f"<h2>{title}{self._download(title, 'csv', data)}</h2><table>")
        names = [key for key in rows[0] if key not in ("value", "low", "high")]
        self.add("<tr>" + "".join(f"<th>{name}</th>" for name in [*names, "value", "95% interval"]))
        for row in rows:
            cells = [
                *(str(row[name]) for name in names),
                f"{row['value']:,.2f}",
                interval_text(row),
            ]
            self.add("<tr>" + "".join(f"<td>{escape(cell)}</td>" for cell in cells))
        self.add("</table>")

    def figures(self, heading: str, pictures: Sequence[Picture]) -> None:
        if not pictures:
            return
        self.add(f'<h2>{escape(heading)}</h2><div class="figures">')
        for picture in pictures:
            (svg, data), title = draw(picture), escape(picture.title)
            name = f"{heading} {picture.title}"
            links = self._download(name, "svg", svg) + self._download(name, "csv", data)
            image = f'<img alt="{title}" src="{_data_url("svg", svg)}">'
            self.add(f"<figure><figcaption>{title}{links}</figcaption>{image}</figure>")
        self.add("</div>")

    def html(self) -> str:
        return (
            '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            f"<title>Coterie report</title><style>{_STYLE}</style>\n"
            + "\n".join(self.parts)
            + "\n</html>\n"
        )

    def _download(self, title: str, kind: str, text: str) -> str:
        stem = re.sub(r"\W+", "-", title.lower()).strip("-")[-100:]
        while f"{stem}.{kind}" in self.files:
            stem += "_"
        self.files[f"{stem}.{kind}"] = text
        return f'<a download="{stem}.{kind}" href="{_data_url(kind, text)}">{kind.upper()}</a>'


def _data_url(kind: str, text: str) -> str:
    media = "image/svg+xml" if kind == "svg" else "text/csv"
    return f"data:{media};base64,{base64.b64encode(text.encode()).decode()}"
