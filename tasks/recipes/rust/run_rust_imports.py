"""Restores the names that Rust's inline tests lose when a solution drops an import or moves an item.

This file is copied into tasks, so it uses only the standard library.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Iterator, Tuple

from . import run_inline as inline
from .run_rust_files import Edit, Error, File, Place
from .run_rust_source import Declaration, Leaf, Token, fields_of, outline

ItemPath = Tuple[str, ...]
_NOT_FOUND = ("E0405", "E0412", "E0422", "E0423", "E0425", "E0432", "E0433", "E0531", "E0532", "E0574")
_NO_SUCH_METHOD = "E0599"
_IMPORTABLE = ("const", "enum", "fn", "mod", "static", "struct", "trait", "type", "union")


class Imports:
    """Repairs unresolved names in tests, by trying one possible path for each name in each build."""

    def __init__(self) -> None:
        self.tried: set[tuple[str, ItemPath, ItemPath]] = set()
        self.moved: set[str] = set()
        """The names on the paths to moved items, which may be made visible in the crate."""
        self.suggested: dict[str, list[ItemPath]] = {}

    def edits(self, errors: list[Error]) -> list[Edit]:
        tried = frozenset(self.tried)
        edits: list[Edit] = []
        for error in (it for it in errors if it.is_in_unit_tests):
            for place in (it for it in error.primary if it.is_in_test):
                edits += self._edits_at(error, place, tried)
        return edits

    def _edits_at(self, error: Error, place: Place, tried: frozenset[tuple[str, ItemPath, ItemPath]]) -> Iterator[Edit]:
        file, item, names = place.file, place.item, [it for it in place.names() if it[0][it[1]].text in error.quoted]
        assert item

        def first_untried(paths: list[ItemPath]) -> list[ItemPath]:
            chosen = [path for path in paths if (file.path, item.modules, path) not in tried][:1]
            self.tried.update((file.path, item.modules, path) for path in chosen)
            return chosen

        if "private" in error.text:
            yield from self._made_visible(file, {*error.quoted, *(row[index].text for row, index in place.names())})
        elif error.code == _NO_SUCH_METHOD:
            known = {leaf.name for leaf in _lost_imports(file)}
            for path in first_untried(sorted(error.suggested_imports, key=lambda it: it[-1] not in known)):
                yield _import(file, item, path, "_")
        elif names and (error.code in _NOT_FOUND or error.text.startswith("cannot find")):
            row, index = names[-1]
            for path in first_untried(self._paths_to(row[index].text, file, error)):
                yield from _redirected(file, item, row, index, path)

    def _paths_to(self, name: str, file: File, error: Error) -> list[ItemPath]:
        lost = _lost_imports(file)
        paths = [leaf.path for leaf in lost if leaf.name == name]
        moved = [
            (*other.module, *item.modules, name)
            for other in file.in_same_crate(file.tree.changed)
            for item in other.new_items
            if item.name.text == name and item.kind in _IMPORTABLE and not item.owner
        ]
        if len(set(moved)) == 1 and not _was_public(name, file):
            paths += moved
            self.moved.update(moved[0])
        paths += [(*leaf.path[:-1], name) for leaf in lost if leaf.name == "*"]
        # Never import a function from std, since the task may be to write that function.
        if name[0].isupper() or error.code == "E0433":
            self.suggested.setdefault(name, [path for path in error.suggested_imports if path[0] == "std"])
        return paths + self.suggested.get(name, [])

    def _made_visible(self, user: File, names: set[str]) -> Iterator[Edit]:
        """Makes moved items `pub(crate)`. New items are left alone, since the task may be to make one public."""
        files = user.in_same_crate(user.tree.changed)
        moved = self.moved | {item.name.text for path in user.tree.changed for item in user.tree.file(path).base_items}
        for file in files:
            for item in (it for it in file.new_items if it.name.text in names and it.kind in _IMPORTABLE):
                heading = {token.text for token in item.owner.tokens} if item.owner else set()
                if {"for", "trait"} & heading or not (item.name.text in moved or heading & self.moved):
                    continue
                if item.visibility not in ("pub", "pub(crate)"):
                    yield Edit(file.path, item.head, item.tokens[0].start, "pub(crate) ")
                for token in (it for it in fields_of(item) if it.text != "pub"):
                    yield Edit(file.path, token.start, token.start, "pub(crate) ")


@lru_cache
def _lost_imports(file: File) -> list[Leaf]:
    """Returns what the reference and the base import in a file and its parents, as paths from the crate's root."""
    leaves = []
    for above in file.lineage:
        local = {item.name.text for item in (*above.items, *above.base_items) if item.kind in ("mod", "enum")}
        for use in (*outline(inline.wanted(above.path)), *above.base_items):
            for leaf in use.leaves() if use.is_private_import else ():
                path, module = leaf.path, (*above.module, *use.modules)
                if path[0] in ("self", "super", *local):
                    module = module[: max(1, len(module) - path.count("super"))]
                    path = (*module, *(name for name in path if name not in ("self", "super")))
                leaves.append(leaf._replace(path=path))
    return leaves


def _was_public(name: str, file: File) -> bool:
    """Returns whether other crates could reach the name at the base commit, in which case moving it breaks them."""

    def is_public(name: str, module: File) -> bool:
        items = (it for it in module.base_items if it.kind in _IMPORTABLE and not it.owner)
        return any(it.name.text == name and it.visibility == "pub" for it in items)

    return any(
        is_public(name, above) and all(map(is_public, reversed(above.module[1:]), above.lineage[1:]))
        for above in file.lineage
        if not above.lineage[-1].path.endswith("main.rs")
    )


def _import(file: File, user: Declaration, path: ItemPath, name: str) -> Edit:
    """Adds a `use` line to the module of the item that needs it."""
    start = next(it.start for it in file.items if it.modules == user.modules)
    return Edit(file.path, start, start, f"#[cfg(test)] use {'::'.join(path)} as {name};\n")


def _redirected(file: File, item: Declaration, row: list[Token], index: int, path: ItemPath) -> Iterator[Edit]:
    """Yields edits that make the name at `row[index]` refer to `path`."""
    name, first = row[index].text, index
    while first > 2 and row[first - 1].text == row[first - 2].text == ":" and row[first - 3].text.isidentifier():
        first -= 3
    if item.kind == "use":
        leaves = [
            it._replace(path=(*path, *it.path[it.path.index(name) + 1 :]), alias=it.name if it.name != "*" else "")
            if name in it.path
            else it
            for it in item.leaves()
        ]
        tree = ", ".join(leaf.line()[len("use ") : -1] for leaf in leaves)
        yield Edit(file.path, item.tokens[0].start, item.end, f"use {{{tree}}};")
    elif first < index:
        yield Edit(file.path, row[first].start, row[index].end, "::".join(path))
    else:
        yield _import(file, item, path, name)
