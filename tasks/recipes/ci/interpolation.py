"""Substitutes variables as Compose, `.env` files, Dockerfiles and GitLab do."""

import re
from collections.abc import Callable, Mapping

from ownbench.tasks.recipes.ci.values import MAX_VALUE_LENGTH, UNKNOWN, VARIABLE_NAME, bounded, unknown_like

_REFERENCE = re.compile(
    rf"\$(?:\$|(?P<bare>{VARIABLE_NAME})"
    rf"|\{{(?P<name>{VARIABLE_NAME})(?:(?P<operator>:?[-?+])(?P<word>(?:[^{{}}]|\{{[^{{}}]*\}})*+))?\}})"
)
_LINE = re.compile(
    rf"""^[ \t]*(?:export[ \t]+)?({VARIABLE_NAME})[ \t]*=[ \t]*(?:'([^']*)'|"((?:\\.|[^"\\])*+)"|(.*))""", re.MULTILINE
)


def with_default(value: str | None, operator: str, word: Callable[[], str]) -> str | None:
    """Applies an operator such as the `:-` of `${NAME:-word}`. None stands for a variable that is not set."""
    is_missing = value is None or (operator.startswith(":") and not value)
    if operator.endswith("+"):
        return "" if is_missing else word()
    if is_missing and operator.endswith("?"):
        return UNKNOWN
    return word() if is_missing and operator.endswith(("-", "=")) else value


def interpolate(text: str, variables: Mapping[str, str], undefined: str = "") -> str:
    def substitute(match: re.Match[str]) -> str:
        if match[0] == "$$":
            return "$"
        value = variables.get(match["bare"] or match["name"])
        value = with_default(value, match["operator"] or "", lambda: interpolate(match["word"], variables, undefined))
        return undefined if value is None else value

    return bounded(_REFERENCE.sub(substitute, text)) if len(text) <= MAX_VALUE_LENGTH else unknown_like(text)


def read_env_file(text: str, outer: Mapping[str, str]) -> dict[str, str]:
    found: dict[str, str] = {}
    visible = dict(outer)
    for match in _LINE.finditer(text):
        name, single, double, bare = match.groups()
        if single is None:
            raw = bare.split(" #")[0].strip() if double is None else double.replace("\\n", "\n").replace('\\"', '"')
            single = interpolate(raw, visible)
        found[name] = single
        visible[name] = outer.get(name, single)
    return found
