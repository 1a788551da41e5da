"""Loads YAML with every scalar as text, so that 3.10 is not read as 3.1, and with limits on depth and aliases."""

from collections.abc import Iterator
from typing import Any

import yaml

from ownbench.tasks.recipes.ci.limits import UnreadableError

MAX_DEPTH = 40
MAX_SIZE = 100_000
"""The most values in a document once its aliases are expanded. A long text counts as several."""
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

type Table = dict[str, Any]


class Plain(str):
    """A scalar with no quotes, which may mean a boolean, a number or null."""


class Tagged(list[Any]):
    """A list with a tag, such as GitLab's `!reference` or Compose's `!override`."""


def load_yaml(text: str) -> Table:
    """Returns the mapping in the last document of a file."""
    events = yaml.parse(text, _LOADER)
    builder, document = _Builder(events), None
    try:
        for event in events:
            if isinstance(event, yaml.NodeEvent):
                document = builder.value(event, depth=0)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise UnreadableError("it is not valid YAML" + (f" at line {mark.line + 1}" if mark else "")) from error
    if document and not isinstance(document, dict):
        raise UnreadableError("it is not a YAML mapping")
    return document or {}


def table(value: object) -> Table:
    return value if isinstance(value, dict) else {}


def items(value: object) -> list[Any]:
    """Returns a list as it is, and any other value that is not empty as a list of one."""
    return value if isinstance(value, list) else [value] if value else []


def text(value: object) -> str:
    return str(value) if isinstance(value, str) else ""


def texts(value: object) -> list[str]:
    return [str(item) for item in items(value) if isinstance(item, str)]


def is_null(value: object) -> bool:
    return value is None or (isinstance(value, Plain) and value in ("", "~", "null"))


class _Builder:
    """Builds values from the parser's events. PyYAML's own composer has no limits, and can overflow the C stack."""

    def __init__(self, events: Iterator[yaml.Event]) -> None:
        self.events = events
        self.anchors: dict[str | None, tuple[Any, int]] = {}
        self.size = 0

    def value(self, event: yaml.NodeEvent, depth: int) -> Any:
        if depth > MAX_DEPTH or self.size > MAX_SIZE:
            raise UnreadableError("it is too large or too deeply nested")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise UnreadableError("it uses a YAML alias that is not defined")
            value, size = self.anchors[event.anchor]
            self.size += size
            return value
        before = self.size
        self.size += 1
        if isinstance(event, yaml.ScalarEvent):
            self.size += len(event.value) // 40
            value = event.value if event.style else Plain(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = (Tagged if event.tag else list)(self._children(depth))
        else:
            value = _mapping(self._children(depth))
        if event.anchor:
            self.anchors[event.anchor] = value, self.size - before
        return value

    def _children(self, depth: int) -> list[Any]:
        children = []
        while isinstance(event := next(self.events), yaml.NodeEvent):
            children.append(self.value(event, depth + 1))
        return children


def _mapping(children: list[Any]) -> Table:
    own: Table = {}
    merged: Table = {}
    for key, value in zip(children[::2], children[1::2], strict=True):
        if key == "<<":
            for other in reversed(items(value)):
                merged |= table(other)
        elif isinstance(key, str):
            own[str(key)] = value
    return merged | own
