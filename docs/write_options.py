"""Write docs/options.md from the options' declarations. `make docs` runs it."""

import json
from pathlib import Path

import coterie


def page() -> str:
    listed = coterie.catalogue()
    parts = [
        "# Options\n\nEvery key of a config, with its default. `coterie list NAME` prints the same "
        "tables, and\n`make docs` writes this page from the declarations in the source.",
        "## General\n\n" + table("config"),
    ]
    for kind in ("methods", "learners", "environments"):
        parts.append(f"## {kind.capitalize()}")
        built_in = {name: about for name, about in listed[kind].items() if ":" not in name}
        parts += [f"### {name}\n\n{about}\n\n{table(name)}" for name, about in built_in.items()]
    return "\n\n".join(parts) + "\n"


def table(name: str) -> str:
    rows = [
        f"| `{option['key']}` | `{json.dumps(option['default'])}` | {option['description']} |"
        for option in coterie.catalogue(name)["options"]
    ]
    return "\n".join(["| key | default | meaning |", "|---|---|---|", *rows])


if __name__ == "__main__":
    Path(__file__).with_name("options.md").write_text(page(), "utf-8")
