"""Runs the base commit's doctests in the Python files that the agent changed, so that it cannot rewrite one to pass.

They are added as the module's `__test__`, which leaves the agent's docstrings as they are.
"""

from __future__ import annotations

import ast
from typing import Iterator

from .worktree import Worktree

_KEY = "from_the_base_commit"
_IN_AN_ID = f".__test__.{_KEY}"


def add_base_doctests(tree: Worktree, changed: list[str]) -> None:
    """Appends the base commit's doctests to each changed Python file."""
    for path in changed:
        if path.endswith(".py") and ">>>" in (base := tree.read_base(path)) and (text := tree.read(path)):
            try:
                examples = dict(_examples(ast.parse(base.encode(errors="surrogateescape")), _KEY))
            except (SyntaxError, ValueError):
                continue
            if examples:
                tree.write(path, f'{text}\n__test__ = {{**(globals().get("__test__") or {{}}), **{examples!a}}}\n')


def under_usual_ids(statuses: dict[str, str]) -> dict[str, str]:
    """Reports each doctest of the base commit under its usual id, in place of the agent's version of it."""
    # The sort puts the base commit's doctests last, so that they win.
    return {
        test.replace(_IN_AN_ID, ""): statuses[test] for test in sorted(statuses, key=lambda test: _IN_AN_ID in test)
    }


def _examples(node: ast.AST, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(node, (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)):
        name += f".{node.name}" if not isinstance(node, ast.Module) else ""
        if ">>>" in (docstring := ast.get_docstring(node, clean=False) or ""):
            yield name, docstring
    if not isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.expr)):
        for child in ast.iter_child_nodes(node):
            yield from _examples(child, name)
