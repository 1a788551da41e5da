"""Separates the tests that sit in Rust source files from the code around them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ownbench.schemas.settings import ProjectSettings
from ownbench.tasks.mine.split import MAX_CHANGED_FILES, DiffEntry
from ownbench.tasks.recipes.languages import language_of
from ownbench.tasks.recipes.rust import run_inline as inline
from ownbench.tasks.recipes.rust.language import Rust
from ownbench.tasks.repo.mirror import RepoMirror
from ownbench.tasks.repo.paths import is_source_of, owner_of, pattern_of_tests
from ownbench.tasks.repo.snapshot import MAX_TEXT_BYTES, Snapshot

PLAIN, ABSENT = "100644", "000000"


def separate_inline_tests(
    base: Snapshot, merged: Snapshot, files: Sequence[DiffEntry], projects: Sequence[ProjectSettings]
) -> list[DiffEntry]:
    """Moves the changed tests of each Rust source file to a hidden file. The source file keeps its old tests."""
    folders = [project.path for project in projects]
    mixed = {
        file
        for file in files
        if file.path.endswith(".rs") and file.mode.startswith("100") and is_source_of(folders, file.path)
        if not re.search(pattern_of_tests(projects), file.path)
    }
    if not mixed or len(files) > MAX_CHANGED_FILES:
        return list(files)
    in_rust = {it.path for it in projects if isinstance(language_of(merged.inside(it.path), it), Rust)}
    mixed = {file for file in mixed if owner_of(file.path, folders) in in_rust}
    parts = [part for file in files for part in (_parts(base, merged, file) if file in mixed else [file])]
    return sorted(parts, key=lambda file: inline.encoded(file.path))


def _parts(base: Snapshot, merged: Snapshot, file: DiffEntry) -> Iterator[DiffEntry]:
    old, new = _source(base, file.path), _source(merged, file.path)
    if inline.is_test_module(file.path, lambda path: _source(merged, path)):
        tests = new
    elif (tests := inline.tests_of(new)) != inline.tests_of(old):
        tests = inline.with_imports(tests, new)
        if not new:
            yield file
        elif inline.with_tests_of(new, "").split() != inline.with_tests_of(old, "").split():
            yield replace(file, object_id=_store(merged.repository, inline.with_tests_of(new, old)))
    else:
        yield file
        return
    nothing = "0" * len(file.old_id)
    yield DiffEntry(inline.hiding_place(file.path), ABSENT, PLAIN, nothing, _store(merged.repository, tests))


def _source(snapshot: Snapshot, path: str) -> str:
    """Returns a file's exact text. `Snapshot.text` would replace the bytes that are not UTF-8."""
    entry = snapshot.files.get(path)
    if entry is None or entry.size > MAX_TEXT_BYTES:
        return ""
    return inline.decoded(snapshot.repository.run("cat-file", "blob", entry.object_id))


def _store(repository: RepoMirror, text: str) -> str:
    return repository.run("hash-object", "-w", "--stdin", stdin=inline.encoded(text)).decode().strip()
