"""Models the Rust files in the source tree and the compiler's errors about them, for the code that repairs tests.

This file is copied into tasks, so it uses only the standard library.
"""

from __future__ import annotations

import os
import re
from functools import cached_property
from pathlib import Path
from typing import Any, Iterator, NamedTuple

from . import run_inline as inline
from .run_rust_source import Declaration, Token, outline, rows_of, tokens_of

MARK = "ownbench_hidden_"
"""The prefix that is added to the name of a renamed item."""


class Edit(NamedTuple):
    """Replaces the text between two offsets of a file."""

    path: str
    start: int
    end: int
    text: str


class File:
    """One Rust source file, with its items as they are now and as they were at the base commit."""

    def __init__(self, tree: Tree, path: str) -> None:
        self.tree, self.path, self.text = tree, path, inline.current(path)

    @cached_property
    def items(self) -> list[Declaration]:
        return outline(self.text, is_test=inline.is_test_module(self.path, inline.current))

    @cached_property
    def rows(self) -> list[list[Token]]:
        return [row for row, _ in rows_of(tokens_of(self.text))]

    @cached_property
    def base_items(self) -> list[Declaration]:
        return outline(inline.at_base(self.path))

    @cached_property
    def new_items(self) -> list[Declaration]:
        """Returns the items that the solution has added to this file, or moved here."""
        old = {(item.kind, item.name.text) for item in self.base_items if not item.is_test}
        return [item for item in self.items if not item.is_test and (item.kind, item.name.text) not in old]

    @cached_property
    def lineage(self) -> list[File]:
        """Returns this file and the files of its parent modules, up to the crate's root."""
        parent = None if Path(self.path).name in ("lib.rs", "main.rs") else inline.parent_of(self.path, inline.current)
        return [self, *self.tree.file(parent).lineage] if parent else [self]

    @property
    def module(self) -> tuple[str, ...]:
        return ("crate", *(inline.module_of(file.path).name for file in reversed(self.lineage[:-1])))

    def in_same_crate(self, paths: list[str]) -> list[File]:
        return [file for file in map(self.tree.file, paths) if file.lineage[-1] is self.lineage[-1]]

    def edit(self, token: Token, text: str) -> Edit:
        return Edit(self.path, token.start, token.end, text)


class Tree:
    """Caches the source tree's parsed files. Make a new instance after any edit."""

    def __init__(self) -> None:
        self._files: dict[str, File] = {}

    def file(self, path: str) -> File:
        if path not in self._files:
            self._files[path] = File(self, path)
        return self._files[path]

    @cached_property
    def changed(self) -> list[str]:
        return inline.changed_files()

    def mentioning(self, name: str) -> list[str]:
        listing = inline.git("grep", "-lzwF", "--untracked", "--no-exclude-standard", "-e", name, "--", "*.rs")
        return [path for path in map(os.fsdecode, listing.split(b"\0")[:-1]) if inline.HIDING_FOLDER not in path]


class Place(NamedTuple):
    """A span of a file that a compiler error points at."""

    file: File
    start: int
    end: int

    @property
    def item(self) -> Declaration | None:
        """Returns the innermost item that contains the span."""
        return next((it for it in reversed(self.file.items) if it.start <= self.start < it.end), None)

    @property
    def is_in_test(self) -> bool:
        return bool(self.item and self.item.is_test)

    def names(self) -> list[tuple[list[Token], int]]:
        """Returns each identifier in the span, as the row of tokens that holds it and its index in that row."""
        found = [
            (row, index)
            for row in self.file.rows
            for index, token in enumerate(row)
            if self.start <= token.start < self.end and token.text.isidentifier()
        ]
        return sorted(found, key=lambda it: it[0][it[1]].start)


def code_of(diagnostic: dict[str, Any]) -> str:
    return str((diagnostic.get("code") or {}).get("code", ""))


class Error:
    """One error from rustc, with the spans that it points at."""

    def __init__(self, tree: Tree, metadata: dict[str, Any], message: dict[str, Any]) -> None:
        self.tree, self.workspace, self.facts = tree, Path(metadata["workspace_root"]), message["message"]
        targets = (target for package in metadata["packages"] for target in package["targets"])
        self.own_crates = {target["name"].replace("-", "_") for target in targets if "test" not in target["kind"]}
        self.code = code_of(self.facts)
        self.text: str = self.facts["message"]
        self.quoted: list[str] = re.findall(r"\w+", " ".join(re.findall(r"`(.*?)`", self.text)))
        self.is_in_unit_tests = not {"test", "bench"} & set(message["target"]["kind"])
        self.places = list(self._places(self.facts["spans"]))
        self.primary = list(self._places([span for span in self.facts["spans"] if span["is_primary"]]))

    @property
    def noted(self) -> list[Place]:
        return list(self._places([span for note in self.facts["children"] for span in note["spans"]]))

    @property
    def suggested_imports(self) -> list[tuple[str, ...]]:
        texts = (span["suggested_replacement"] or "" for note in self.facts["children"] for span in note["spans"])
        return [tuple(path.split("::")) for text in texts for path in re.findall(r"\buse ([\w:]+);", text)]

    def _places(self, spans: list[dict[str, Any]]) -> Iterator[Place]:
        for span in spans:
            path = Path(os.path.normpath(self.workspace / span["file_name"]))
            if Path.cwd() in path.parents and path.is_file():
                file = self.tree.file(os.path.relpath(path))
                content = inline.encoded(file.text)
                yield Place(file, *(len(inline.decoded(content[: span[it]])) for it in ("byte_start", "byte_end")))
            elif span["expansion"]:
                yield from self._places([span["expansion"]["span"]])
