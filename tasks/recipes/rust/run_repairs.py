"""Builds Rust tests, and repairs those that fail only because of how the solution names, imports or places items.

This file is copied into tasks, so it uses only the standard library. Each repair responds to a compiler error. Run as a
script, it repairs every test target ahead of a project's own test command.
"""

from __future__ import annotations

import json
import subprocess
from pathlib import Path
from typing import Any, Callable, Dict, Iterable, Iterator, List

if __name__ == "__main__":
    __path__ = [str(Path(__file__).parent)]  # `python -I` would not find the files beside this one

from . import run_inline as inline
from .run_rust_clashes import AMBIGUOUS, clash_edits, macro_edits, undoing_edits
from .run_rust_files import Edit, Error, Tree, code_of
from .run_rust_imports import Imports

Messages = List[Dict[str, Any]]
MAX_BUILDS = 20


def build_repaired(build: Callable[[], Messages]) -> Messages:
    """Builds and repairs the tests until no repair applies, and returns Cargo's messages from the last build."""
    _apply(macro_edits(Tree()), {})
    messages = _build_until_repaired(build, {})
    before: dict[str, str | None] = {}
    if _apply(_lost_modules(Tree()), before):
        with_lost = _build_until_repaired(build, before)
        if len(_errors(with_lost)) <= len(_errors(messages)):
            return with_lost
        for path, text in before.items():
            if text is None:
                Path(path).unlink()
            else:
                inline.write(path, text)
        return build()
    return messages


def _build_until_repaired(build: Callable[[], Messages], before: dict[str, str | None]) -> Messages:
    imports, messages = Imports(), build()
    for _ in range(MAX_BUILDS):
        if not _errors(messages):
            break
        tree, (metadata,) = Tree(), _cargo("metadata", "--no-deps", "--format-version=1")
        errors = [Error(tree, metadata, message) for message in _errors(messages)]
        if not (
            _apply((edit for error in errors for edit in clash_edits(error)), before)
            or _apply((edit for error in errors for edit in undoing_edits(error)), before)
            or _apply(imports.edits(errors), before)
        ):
            break
        messages = build()
    return messages


def _lost_modules(tree: Tree) -> Iterator[Edit]:
    """Yields edits that restore, with only their tests, the modules whose code the solution has moved elsewhere."""
    for path in tree.changed:
        file, name = tree.file(path), inline.module_of(path).name
        if file.lineage[1:] or not (parent := inline.parent_of(path, inline.at_base)):
            continue
        if (tests := inline.tests_of(inline.wanted(path))) and not inline.is_test_module(path, inline.at_base):
            end = len(inline.current(parent))
            yield Edit(path, 0, len(file.text), tests)
            yield Edit(parent, end, end, f"\n#[cfg(test)]\nmod {name};\n")


def _errors(messages: Messages) -> Messages:
    """Returns the compiler's errors, plus its warnings of ambiguous names, for which it would pick either meaning."""
    said = (it for it in messages if it.get("reason") == "compiler-message")
    return [it for it in said if it["message"]["level"] == "error" or code_of(it["message"]) in AMBIGUOUS]


def _apply(edits: Iterable[Edit], before: dict[str, str | None]) -> bool:
    """Applies the edits, skipping overlaps, and saves each file's old text in `before`. Returns True on a change."""
    chosen, has_changed = sorted(set(edits), reverse=True), False
    for path in {edit.path for edit in chosen}:
        text = old = inline.current(path)
        limit = len(text)
        for edit in chosen:
            if edit.path == path and edit.end <= limit:
                text, limit = text[: edit.start] + edit.text + text[edit.end :], edit.start
        if text != old:
            before.setdefault(path, old if Path(path).exists() else None)
            inline.write(path, text)
            has_changed = True
    return has_changed


def _cargo(*arguments: str) -> Messages:
    lines = subprocess.run(["cargo", *arguments], capture_output=True).stdout.splitlines()
    return [json.loads(line) for line in lines if line.startswith((b'{"reason"', b'{"packages"'))]


if __name__ == "__main__":
    build_repaired(lambda: _cargo("build", "--workspace", "--tests", "--keep-going", "--message-format=json"))
