"""Keeps the test runner's settings out of the agent's control, where they share a file with the product's."""

from __future__ import annotations

import json
import posixpath
import re

RUNNER_FILE = (
    r"(^|/)(conftest\.py|\.?pytest\.(ini|toml)|tox\.ini|(jest|vitest)\.(config|workspace|setup)\.[\w.]+"
    r"|\.mocharc\.\w+|\.rspec|nextest\.toml|__mocks__/.*)$"
)
"""Matches the files that belong entirely to the test runner."""
_SECTIONS = {
    "pyproject.toml": re.compile(
        r"""(?ms)^[ \t]*\[tool\.["']?pytest\b.*?(?=^[ \t]*\[\[?[\w"'. -]+\]\]?[ \t\r]*(?:#|$)|\Z)"""
    ),
    "setup.cfg": re.compile(r"(?ms)^\[tool:pytest\].*?(?=^\[|\Z)"),
}
_PACKAGE_KEYS = ("jest", "mocha")


def is_shared(path: str) -> bool:
    """Returns whether a file may hold both the test runner's settings and the product's, as pyproject.toml does."""
    return posixpath.basename(path) in (*_SECTIONS, "package.json")


def settings_in(path: str, text: str) -> str:
    """Extracts the test runner's settings from a file that also holds the product's."""
    if sections := _SECTIONS.get(posixpath.basename(path)):
        return "".join(f"{section.rstrip()}\n" for section in sections.findall(text))
    own = {key: value for key, value in _package(text).items() if key in _PACKAGE_KEYS}
    return json.dumps(own) if own else ""


def with_settings(path: str, text: str, settings: str) -> str:
    """Returns the text of a shared file with its test runner settings replaced by `settings`."""
    if sections := _SECTIONS.get(posixpath.basename(path)):
        return f"{sections.sub('', text)}\n{settings}"
    if not (package := _package(text)):
        return text
    rest = {key: value for key, value in package.items() if key not in _PACKAGE_KEYS}
    return json.dumps({**rest, **_package(settings)}, indent=2) + "\n"


def _package(text: str) -> dict[str, object]:
    try:
        return dict(json.loads(text.lstrip("\ufeff")))
    except (TypeError, ValueError):
        return {}
