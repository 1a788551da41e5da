"""Evaluates the `${{ }}` expressions of GitHub Actions, as far as that is possible without running the workflow."""

import json
import math
import operator
import re
from collections.abc import Callable
from typing import Any

from ownbench.tasks.recipes.ci.documents import Plain, Table
from ownbench.tasks.recipes.ci.limits import Budget
from ownbench.tasks.recipes.ci.values import SECRET, UNKNOWN, bounded, is_known, unknown_like

MAX_TOKENS = 300
_TOKEN = re.compile(r"'(?:[^']|'')*+'|-?\d[\d.]*|[A-Za-z_][\w-]*|[=!<>]=|&&|\|\||\S")
_LITERALS = {"true": True, "false": False, "null": None}
_COMPARISONS = {
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip
_LEVELS = (("||",), ("&&",), ("==", "!="), ("<", "<=", ">", ">="))


class Partial(dict[str, Any]):
    """A context of which only some properties are known."""


def evaluate(expression: str, contexts: Table, budget: Budget) -> Any:
    """Returns an expression's value, which is `UNKNOWN` if it is malformed."""
    tokens = _TOKEN.findall(bounded(expression))
    budget.spend(1 + len(tokens) // 2)
    try:
        parser = _Parser(tokens[:MAX_TOKENS], contexts)
        value = parser.binary(0)
    except (ValueError, IndexError, RecursionError):
        return UNKNOWN
    return value if parser.at == len(tokens) else UNKNOWN


def resolve(value: Any, contexts: Table, budget: Budget) -> Any:
    """Substitutes every expression in a YAML value. A text that is one expression takes that expression's type."""
    budget.spend()
    if isinstance(value, dict):
        return {key: resolve(item, contexts, budget) for key, item in value.items()}
    if isinstance(value, list):
        return [resolve(item, contexts, budget) for item in value]
    if not isinstance(value, str) or "${{" not in value:
        return value
    first, *others = value.split("${{")
    parts: list[Any] = [first]
    for other in others:
        expression, is_closed, after = other.partition("}}")
        parts += [evaluate(expression, contexts, budget) if is_closed else UNKNOWN, after]
    if len(parts) == 3 and not (first + parts[2]).strip():
        return parts[1]
    whole = "".join(map(as_text, parts))
    budget.spend(len(whole) // 200)
    return whole


def condition(value: object, contexts: Table, budget: Budget) -> bool | None:
    """Evaluates an `if:`. Returns None if the answer cannot be known."""
    if not isinstance(value, str) or not value:
        return True
    return truth(resolve(value, contexts, budget) if "${{" in value else evaluate(value, contexts, budget))


def truth(value: Any) -> bool | None:
    # The sandbox has no secrets, as a pull request from a fork has none.
    value = _typed(value)
    return None if isinstance(value, str) and UNKNOWN in value else bool(value)


def as_text(value: Any) -> str:
    if isinstance(value, dict | list):
        return UNKNOWN
    if isinstance(value, float):
        return f"{value:g}"
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _typed(value: Any) -> Any:
    if isinstance(value, Plain):
        return 0 if value == "0" else _LITERALS.get(value.lower(), value)
    return "" if isinstance(value, str) and SECRET in value else value


def _number(value: Any) -> float:
    try:
        return float(value or 0)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def _combine(symbol: str, left: Any, right: Any) -> Any:
    if symbol == "||":
        # An unknown value with a fallback, such as `vars.NAME || 'test'`, is read as the fallback.
        return left if truth(left) or (truth(left) is None and not truth(right)) else right
    if symbol == "&&":
        return left if truth(left) is False or (truth(left) is None and truth(right) is not False) else right
    left, right = _typed(left), _typed(right)
    if None in (truth(left), truth(right)):
        return UNKNOWN
    if isinstance(left, str) and isinstance(right, str):
        return _COMPARISONS[symbol](left.lower(), right.lower())
    return _COMPARISONS[symbol](_number(left), _number(right))


def _property(owner: Any, name: str) -> Any:
    if isinstance(owner, dict) and is_known(name):
        found = (value for key, value in owner.items() if key.lower() == name.lower())
        return owner[name] if name in owner else next(found, UNKNOWN if isinstance(owner, Partial) else None)
    if isinstance(owner, list) and name.isdecimal():
        return owner[int(name)] if int(name) < len(owner) else None
    is_absent = owner is None or (isinstance(owner, str) and is_known(owner))
    return None if is_absent else unknown_like(as_text(owner))


def _search(test: Callable[[str, str], bool]) -> Callable[[list[Any]], Any]:
    def search(given: list[Any]) -> Any:
        whole, part = (as_text(_typed(value)).lower() for value in (given[0], given[1]))
        if isinstance(given[0], list) and is_known(part):
            return part in (as_text(item).lower() for item in given[0])
        return test(whole, part) if is_known(whole + part) else UNKNOWN

    return search


def _from_json(given: list[Any]) -> Any:
    source = as_text(given[0])
    return json.loads(source, parse_int=Plain, parse_float=Plain) if is_known(source) else unknown_like(source)


def _join(given: list[Any]) -> str:
    values = given[0] if isinstance(given[0], list) else [given[0]]
    return bounded((as_text(given[1])[:20] if given[1:] else ",").join(map(as_text, values)))


_FUNCTIONS: dict[str, Callable[[list[Any]], Any]] = {
    "contains": _search(operator.contains),
    "startswith": _search(str.startswith),
    "endswith": _search(str.endswith),
    "format": lambda given: bounded(re.sub(r"\{(\d)\}", lambda it: as_text(given[int(it[1]) + 1]), as_text(given[0]))),
    "fromjson": _from_json,
    "join": _join,
    "success": lambda _: True,
    "always": lambda _: True,
    "failure": lambda _: False,
    "cancelled": lambda _: False,
}


class _Parser:
    def __init__(self, tokens: list[str], contexts: Table) -> None:
        self.tokens, self.contexts, self.at = [*tokens, ""], Partial(contexts), 0

    def binary(self, level: int) -> Any:
        if level == len(_LEVELS):
            return self._unary()
        value = self.binary(level + 1)
        while symbol := self._take(*_LEVELS[level]):
            value = _combine(symbol, value, self.binary(level + 1))
        return value

    def _unary(self) -> Any:
        if self._take("!"):
            return UNKNOWN if (holds := truth(self._unary())) is None else not holds
        value = self._primary()
        while opening := self._take(".", "["):
            name = self._next() if opening == "." else as_text(self._until("]")[0])
            value = _property(value, UNKNOWN if name == "*" else name)
        return value

    def _primary(self) -> Any:
        token = self._next()
        if token == "(":
            return self._until(")")[0]
        if token.startswith("'"):
            return token[1:-1].replace("''", "'")
        if re.match(r"-?\d", token):
            return float(token)
        if self._take("("):
            given = self._until(")")
            function = _FUNCTIONS.get(token.lower())
            return function(given) if function else unknown_like(*map(as_text, given))
        return _LITERALS[token] if token in _LITERALS else _property(self.contexts, token)

    def _until(self, closing: str) -> list[Any]:
        values = []
        while not self._take(closing):
            values.append(self.binary(0))
            self._take(",")
        return values

    def _next(self) -> str:
        self.at += 1
        return self.tokens[self.at - 1]

    def _take(self, *wanted: str) -> str:
        return self._next() if self.tokens[self.at] in wanted else ""
