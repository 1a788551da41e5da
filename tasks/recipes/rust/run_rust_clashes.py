"""Renames the items in Rust tests whose names clash with names in the solution.

This file is copied into tasks, so it uses only the standard library. Tokens do not show what a name refers to. So every
token with that spelling in the crate's tests is renamed, and gets its name back if the compiler then cannot find it.
"""

from __future__ import annotations

import re
from typing import Iterator

from . import run_inline as inline
from .run_rust_files import MARK, Edit, Error, File, Place, Tree
from .run_rust_source import Declaration, Token, fields_of, rows_of

_DECLARED_TWICE = ("E0201", "E0252", "E0254", "E0255", "E0259", "E0260", "E0428", "E0592")
_IMPLEMENTED_TWICE = "E0119"
AMBIGUOUS = ("E0659", "ambiguous_glob_imports")
_UNKNOWN_FIELD = ("E0026", "E0559", "E0560")


def clash_edits(error: Error) -> Iterator[Edit]:
    if error.code in AMBIGUOUS:
        yield from _explicit_import(error)
    elif error.code in (*_DECLARED_TWICE, _IMPLEMENTED_TWICE) and error.is_in_unit_tests:
        own = [place for place in error.places if place.is_in_test]
        if own and len(own) < len(error.places) and (item := own[0].item):
            if error.code != _IMPLEMENTED_TWICE:
                yield from _renamed(own[0].file, item, error.quoted[0])
            elif item.kind == "impl":
                # A type can implement a trait only once, and the solution's code may need its own version.
                yield Edit(own[0].file.path, item.start, item.end, "")


def macro_edits(tree: Tree) -> Iterator[Edit]:
    """Yields edits for clashing macros. They are found before building, since one shadows another with no error."""
    for file in (it for it in map(tree.file, tree.changed) if "macro_rules" in it.text):
        for new in file.new_items:
            if new.kind == "macro_rules" and not any("not(test)" in attribute for attribute in new.attributes):
                for other in file.in_same_crate(tree.mentioning(new.name.text)):
                    for item in other.items:
                        if item.is_test and (item.kind, item.name.text) == (new.kind, new.name.text):
                            yield from _renamed(other, item, item.name.text)


def undoing_edits(error: Error) -> Iterator[Edit]:
    """Yields edits that restore the names of renamed tokens which turn out to refer to something else."""
    for place in error.primary:
        for row, index in place.names():
            name = row[index].text
            is_unknown = re.search(r"cannot find|unresolved|resolve|undeclared|\bno |not have|not a member", error.text)
            if name.startswith(MARK) and name in error.quoted and is_unknown:
                is_shorthand = error.code in _UNKNOWN_FIELD and [it.text for it in row[index + 1 :]][:1] != [":"]
                yield place.file.edit(row[index], name[len(MARK) :] + (f": {name}" if is_shorthand else ""))


def _renamed(file: File, declaration: Declaration, name: str) -> Iterator[Edit]:
    if declaration.kind == "use":
        for leaf in (it for it in declaration.leaves() if it.name == name):
            yield file.edit(leaf.last, MARK + name if leaf.alias else f"{leaf.last.text} as {MARK}{name}")
    elif declaration.kind == "crate" and declaration.tokens[-3].text != "as":
        yield file.edit(declaration.name, f"{name} as {MARK}{name}")
    else:
        yield from (file.edit(token, MARK + name) for token in declaration.tokens if token.text == name)
    if declaration.kind == "mod" and declaration.tokens[-1].text == ";":
        yield _module_file(file, declaration)
    for other in file.in_same_crate(file.tree.mentioning(name)):
        yield from _renamed_uses(other, declaration, name)


def _module_file(parent: File, declaration: Declaration) -> Edit:
    """Returns an edit that creates the file which a renamed `mod` line refers to."""
    module = inline.module_of(parent.path)
    old = (module if parent.lineage[1:] else module.parent).joinpath(*declaration.modules, declaration.name.text)
    source, new = f"{old}.rs", f"{old.with_name(MARK + old.name)}.rs"
    text = inline.wanted(source) or inline.wanted(f"{old}/mod.rs")
    is_for_tests = inline.is_test_module(source, inline.wanted)
    return Edit(new, 0, len(inline.current(new)), text if is_for_tests else inline.tests_of(text))


def _renamed_uses(file: File, declaration: Declaration, name: str) -> Iterator[Edit]:
    tests = [item for item in file.items if item.is_test]
    kept = {token.start for item in tests for token in fields_of(item)}
    kept |= {item.name.start for item in tests if item.owner or "test" in item.attributes}
    for item in tests:
        is_import = item is declaration and item.kind in ("use", "crate")
        is_block = item.kind in ("mod", "impl", "trait")  # its inner items are visited separately
        for row, before in () if is_import else rows_of(item.tokens[:-1] if is_block else item.tokens):
            for index, token in enumerate(row):
                if token.text == name and token.start not in kept and _may_refer_to(declaration, row, index):
                    yield file.edit(token, MARK + name)
                elif token.text[0] == '"' and before == "!" and declaration.kind in ("const", "static"):
                    yield file.edit(token, re.sub(rf"(?<!{{){{(?={name}[:}}])", "{" + MARK, token.text))


def _may_refer_to(declaration: Declaration, row: list[Token], index: int) -> bool:
    before = "".join(token.text for token in row[max(0, index - 2) : index])
    after = "".join(token.text for token in row[index + 1 : index + 3])
    is_member = before.endswith(".") and before != ".."
    is_macro = before == "macro_rules!" or after in ("!(", "![", "!{")
    if declaration.kind == "macro_rules":
        return is_macro or row[0].text == "use"
    if declaration.owner:
        return before == "::" or (is_member and after.startswith(("(", "::")))
    return not is_member and (not is_macro or declaration.kind == "use")


def _explicit_import(error: Error) -> Iterator[Edit]:
    """Settles a name that two glob imports provide, in favour of the tests' own code or another crate's."""
    globs = [it for it in error.noted if it.file.text[it.start : it.end].endswith("*")]
    globs = [it for it in globs if it.is_in_test or not error.is_in_unit_tests]
    ranked = sorted(globs, key=lambda glob: _likeness_to_solution(glob, error))
    for glob in ranked[:1]:
        text = glob.file.text[glob.start : glob.end]
        yield Edit(glob.file.path, glob.start, glob.end, f"{{{text}, {text[:-1]}{error.quoted[0]}}}")


def _likeness_to_solution(glob: Place, error: Error) -> int:
    leaves = glob.item.leaves() if glob.item and glob.item.kind == "use" else []
    words = tuple(re.findall(r"\w+|\*", glob.file.text[glob.start : glob.end]))
    path = next((leaf.path for leaf in leaves if leaf.last.end == glob.end), words)
    if not error.is_in_unit_tests:
        return int(path[0] in error.own_crates)
    modules = [item for file in glob.file.lineage for item in file.items if item.kind == "mod"]
    if any(item.is_test and item.name.text in path for item in modules):
        return 0
    return {"super": 3 if len(path) == 2 else 2, "crate": 2, "self": 2}.get(path[0], 1)
