"""Makes Python tests record any compared value that equals everything, such as `mock.ANY`."""

from __future__ import annotations

import ast
import re
from itertools import accumulate
from pathlib import Path
from typing import Iterator

_WATCH = "__import__('builtins').ownbench_watch"
_WATCHER = """
def _ownbench_watch(value, depth=0):
    if type(value) in (list, tuple, dict) and depth < 3:
        for item in list(value.values() if type(value) is dict else value)[:20]:
            _ownbench_watch(item, depth + 1)
    elif type(value).__module__ != "builtins":
        for pair in ((object(), object()), (987654321, -987654321), ("one text", "another"), ([1], [2, 3])):
            try:
                equals_both = all((value == other) is True for other in pair)
            except Exception:
                continue
            if equals_both:
                with open(NOTES, "a") as notes:
                    notes.write(type(value).__module__ + "." + type(value).__name__ + "\\n")
    return value
__import__("builtins").ownbench_watch = _ownbench_watch
"""


def watched(source: bytes, notes: Path) -> bytes:
    """Rewrites tests to log to `notes` the type of each value that equals everything. Line numbers do not change."""
    try:
        module = ast.parse(source)
    except (SyntaxError, ValueError):
        return source
    functions = (node for node in ast.walk(module) if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)))
    # Only tests, since a helper may run on import, before the watcher at the file's end is there.
    values = {value for node in functions if node.name.startswith("test") for value in _compared(node)}
    starts = [0, *accumulate(map(len, source.splitlines(keepends=True)))]
    insertions = [(starts[value.lineno - 1] + value.col_offset, f"{_WATCH}((") for value in values]
    insertions += [(starts[(value.end_lineno or 1) - 1] + (value.end_col_offset or 0), "))") for value in values]
    changed = bytearray(source)
    for offset, text in sorted(insertions, reverse=True):
        changed[offset:offset] = text.encode()
    changed += _WATCHER.replace("NOTES", ascii(str(notes))).encode()
    try:
        ast.parse(bytes(changed))
    except SyntaxError:  # offsets count UTF-8 bytes, which a file in another encoding does not have
        return source
    return bytes(changed)


def _compared(node: ast.AST) -> Iterator[ast.expr]:
    values: list[ast.expr] = []
    if isinstance(node, ast.Compare) and any(isinstance(operator, (ast.Eq, ast.In)) for operator in node.ops):
        values = [node.left, *node.comparators]
    elif isinstance(node, ast.Call) and re.fullmatch(r"assert(\w*Equals?|In|_equal)", getattr(node.func, "attr", "")):
        values = node.args[:2]
    yield from (value for value in values if not isinstance(value, (ast.Constant, ast.Starred, ast.GeneratorExp)))
    for child in () if isinstance(node, ast.JoinedStr) else ast.iter_child_nodes(node):
        yield from _compared(child)
