"""YAML as people type it, read within limits."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import yaml

from coterie.core.errors import UserError

LARGEST_FILE = 256 * 1024  # bytes
DEEPEST = 32  # levels of nesting
MOST_VALUES, MOST_CHARACTERS = 100_000, 4 * LARGEST_FILE  # with aliases expanded

_TAG = "tag:yaml.org,2002:"
_NUMBER = re.compile(
    r"([-+]?(\d[\d_]{0,40}\.?[\d_]*|\.\d[\d_]*)([eE][-+]?\d+)?|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$",
    re.ASCII,
)


class _Loader(yaml.SafeLoader):
    """Stock YAML reads `3e-4` as text, `010` as 8 and `1:30` as 90, and allows repeated keys."""

    depth = values = 0
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [
            rule for rule in rules if not rule[0].endswith(("int", "float", "timestamp", "value"))
        ]
        for first, rules in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth, self.values = self.depth + 1, self.values + 1
        if self.depth > DEEPEST or self.values > MOST_VALUES:
            deep = self.depth > DEEPEST
            problem = f"nested over {DEEPEST} deep" if deep else f"over {MOST_VALUES:,} values"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=self.get_mark())
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def compose_mapping_node(self, anchor: Any) -> Any:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.value in seen:
                problem = (
                    f"{key.value} is given twice"
                    if isinstance(key.value, str)
                    else "a key is not a name"
                )
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
        return node

    def construct_number(self, node: Any) -> int | float:
        text = node.value.replace("_", "")
        if text.lstrip("+-").isdigit() and len(text) < 40:
            return int(text)
        value = float(re.sub(r"\.(?=[a-zA-Z]{3})", "", text))  # .inf and .nan
        return (
            int(value)
            if "e" in text.lower() and value.is_integer() and abs(value) < 1e18
            else value
        )


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_list(self, data: Any) -> Any:
        flat = not any(isinstance(item, Mapping) for item in data)
        return self.represent_sequence(_TAG + "seq", data, flow_style=flat)


for _kind in (
    _Loader,
    _Dumper,
):  # the dumper must quote whatever the loader would take for a number
    _kind.add_implicit_resolver(_TAG + "float", _NUMBER, list("-+.0123456789"))
_Loader.add_constructor(_TAG + "float", _Loader.construct_number)
_Dumper.add_representer(list, _Dumper.represent_list)


def parse_yaml(text: str | bytes, source: str) -> Any:
    if len(text) > LARGEST_FILE:
        raise UserError(
            f"{source} is larger than {LARGEST_FILE // 1024} KiB, the limit for a config."
        )
    try:
        loader = _Loader(text)
        root = loader.get_single_node()
        _check_expansion(root, source)
        return None if root is None else loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        place = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        mend = " Use spaces instead of tabs." if "'\\t'" in str(error.problem) else ""
        if ("\xa0" if isinstance(text, str) else b"\xc2\xa0") in text:  # type: ignore[operator]
            mend = " It holds a non-breaking space, as pasted text may: use a plain one."
        raise UserError(f"{source}{place}: not valid YAML: {error.problem}.{mend}") from None
    except yaml.YAMLError as error:
        raise UserError(
            f"{source} is not YAML text ({str(error).splitlines()[0]}). Save it as UTF-8."
        ) from None
    except (ValueError, KeyError, AttributeError, IndexError) as error:  # such as `!!int x`
        raise UserError(
            f"{source}: not valid YAML: a value does not fit its tag ({error})."
        ) from None


def read_yaml(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        data = parse_yaml(file.read(LARGEST_FILE + 1), str(path))
    if not isinstance(data, dict):
        raise UserError(f"{path} must hold `key: value` lines, with a space after each colon.")
    return data


def first_comment(path: Path) -> str:
    """The line with which one of our own files describes itself."""
    return path.read_text("utf-8").partition("\n")[0].lstrip("# ")


def dump_yaml(data: Mapping[str, Any]) -> str:
    return yaml.dump(dict(data), Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def _check_expansion(root: Any, source: str) -> None:
    pending, count, characters = [(root, 1)], 0, 0
    while pending:
        node, depth = pending.pop()
        count += 1
        if isinstance(node, yaml.MappingNode):
            pending += [(child, depth + 1) for _, child in node.value]
            characters += sum(len(key.value) for key, _ in node.value)
        elif isinstance(node, yaml.SequenceNode):
            pending += [(child, depth + 1) for child in node.value]
        elif node:
            characters += len(node.value)
        if count + len(pending) > MOST_VALUES or depth > DEEPEST or characters > MOST_CHARACTERS:
            raise UserError(
                f"{source}: its YAML aliases expand past {MOST_VALUES:,} values, {DEEPEST} levels "
                f"or {MOST_CHARACTERS >> 20} MiB, the limits for a config."
            )
