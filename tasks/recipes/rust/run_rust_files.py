"""The Rust files of a tree, and the compiler's errors about them, as the repairs to tests need them.

It is copied into tasks, and uses the standard library alone.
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
"""What a renamed item's name starts with."""


class Edit(NamedTuple):
    path: str
    start: int
    end: int
    text: str


class File:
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
        """What the solution has added to this file, or moved here."""
        old = {(item.kind, item.name.text) for item in self.base_items if not item.is_test}
        return [item for item in self.items if not item.is_test and (item.kind, item.name.text) not in old]

    @cached_property
    def lineage(self) -> list[File]:
        """This file and those of the modules above it, up to the crate's root."""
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
    """The files as they are now. A new one is needed after an edit."""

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
    """A stretch of a file that an error points at."""

    file: File
    start: int
    end: int

    @property
    def item(self) -> Declaration | None:
        """The innermost item around it."""
        return next((it for it in reversed(self.file.items) if it.start <= self.start < it.end), None)

    @property
    def is_in_test(self) -> bool:
        return bool(self.item and self.item.is_test)

    def names(self) -> list[tuple[list[Token], int]]:
        """Each name in it, as the row of tokens that holds the name and its index there."""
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
    """One of the compiler's errors."""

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
