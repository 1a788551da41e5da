"""Reads the arguments of `setup()` in setup.py, without running it."""

import ast
import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

from ownbench.tasks.recipes.manifests import as_list
from ownbench.tasks.repo.snapshot import Snapshot

UNKNOWN = object()
# A script that doubles a list line after line would otherwise fill the memory.
MAX_ITEMS = 10_000


class SetupScript:
    """Evaluates a setup.py's literals, variables, `+` and reads of requirements files. All else is unknown."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._names: dict[str, Any] = {}
        self._arguments: dict[str, Any] = {}
        self.is_certain = True
        """False if running setup.py might give more requirements than reading it found."""
        text = snapshot.text("setup.py")
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(SyntaxError, ValueError, RecursionError):
            self._follow(ast.parse(text).body)
        if "install_requires" not in text:
            self.is_certain = True
        elif not _is_known(self._arguments.get("install_requires", UNKNOWN)):
            self.is_certain = False

    def text(self, argument: str) -> str | None:
        value = self._arguments.get(argument)
        return value if isinstance(value, str) else None

    def lines(self, argument: str) -> list[str]:
        return _lines(self._arguments.get(argument))

    @property
    def extras(self) -> dict[str, list[str]]:
        """Returns the lines of each extra. The extra named "" holds runtime requirements that have a marker."""
        declared = self._arguments.get("extras_require")
        extras: dict[str, list[str]] = {}
        for key, value in declared.items() if isinstance(declared, dict) else ():
            name, _, marker = key.partition(":")
            lines = [f"{line}; {marker}" if marker and ";" not in line else line for line in _lines(value)]
            extras.setdefault(name, []).extend(lines)
        return extras

    def _follow(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            match statement:
                case ast.Expr(ast.Call(ast.Name("setup") | ast.Attribute(attr="setup"), keywords=keywords)):
                    self._arguments = self._mapping(keywords)
                case ast.With(items=items, body=body):
                    for item in items:
                        self._assign(item.optional_vars, self._value(item.context_expr))
                    self._follow(body)
                case ast.If(body=body) | ast.Try(body=body) | ast.FunctionDef(body=body) if _calls_setup(statement):
                    self._follow(body)
                case ast.If() | ast.Try() | ast.For():
                    self.is_certain &= not any("req" in word.lower() or "dep" in word for word in _words(statement))
                case _:
                    self._follow_assignment(statement)

    def _follow_assignment(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign(targets=targets, value=value):
                for target in targets:
                    self._assign(target, self._value(value))
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self._assign(target, self._value(value))
            case ast.AugAssign(target=target, value=value):
                self._assign(target, _sum(self._value(target), self._value(value)))
            case ast.Expr(ast.Call(ast.Attribute(target, "append" | "extend" | "update"), [value])):
                added = self._value(value)
                self._assign(target, _sum(self._value(target), [added] if isinstance(added, str) else added))

    def _assign(self, target: ast.expr | None, value: object) -> None:
        match target:
            case ast.Name(name):
                self._names[name] = value
            case ast.Subscript(holder, ast.Constant(str(key))):
                self._assign(holder, _sum(self._value(holder), {key: value}))

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self._names.get(name, UNKNOWN)
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                parts = [item.value if isinstance(item, ast.Starred) else item for item in items]
                return [line for part in parts for line in as_list(self._value(part))][:MAX_ITEMS]
            case ast.Dict(keys, values):
                pairs = ((key and self._value(key), self._value(v)) for key, v in zip(keys, values, strict=True))
                return {key: value for key, value in pairs if isinstance(key, str)}
            case ast.Call(ast.Name("dict"), [], keywords):
                return self._mapping(keywords)
            case ast.BinOp(left, ast.Add(), right):
                return _sum(self._value(left), self._value(right))
            case ast.Subscript(holder, ast.Constant(key)) if isinstance(mapping := self._value(holder), dict):
                return mapping.get(key, UNKNOWN)
        return self._read_by(node)

    def _mapping(self, keywords: list[ast.keyword]) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for keyword in keywords:
            value = {keyword.arg: self._value(keyword.value)} if keyword.arg else self._value(keyword.value)
            mapping |= value if isinstance(value, dict) else {}
        return mapping

    def _read_by(self, node: ast.expr) -> Any:
        """Evaluates an unsupported expression as the requirements file that it, or a variable in it, names."""
        texts = [text for part in ast.walk(node) if isinstance(text := getattr(part, "value", None), str)]
        for path in ("/".join(texts), *texts, *(f"requirements/{text}" for text in texts)):
            if path.endswith((".txt", ".in")) and path in self._snapshot.files:
                return [f"-r {path}"]
        values = (self._names.get(word) for word in _words(node))
        return next((value for value in values if "".join(_lines(value)).startswith("-r ")), UNKNOWN)


def _calls_setup(statement: ast.stmt) -> bool:
    calls = (node.func for node in ast.walk(statement) if isinstance(node, ast.Call))
    return any("setup" in (getattr(call, "id", None), getattr(call, "attr", None)) for call in calls)


def _words(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(word := node.id if isinstance(node, ast.Name) else getattr(node, "value", None), str):
            yield word


def _sum(left: object, right: object) -> object:
    if isinstance(left, dict):
        return left | right if isinstance(right, dict) else left
    if isinstance(left, list) or isinstance(right, list):
        return [*as_list(left), *as_list(right)][:MAX_ITEMS]
    return UNKNOWN


def _lines(value: object) -> list[str]:
    return [line.strip() for item in as_list(value) if isinstance(item, str) for line in item.splitlines()]


def _is_known(value: object) -> bool:
    return UNKNOWN not in as_list(value)
