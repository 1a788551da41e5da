"""Splits merged work into the reference and the hidden tests."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ownbench.schemas.changes import Change
from ownbench.schemas.errors import UnbuildableError
from ownbench.tasks.mine.history import Merged
from ownbench.tasks.paths import is_source, is_test, within
from ownbench.tasks.repository import Repository
from ownbench.tasks.snapshot import LFS_POINTER_SIZES, SUBMODULE, lfs_object_id

MAX_CHANGED_FILES = 500
MAX_CHANGED_BYTES = 64 * 2**20


@dataclass(frozen=True)
class ChangedFile:
    path: str
    old_mode: str
    mode: str
    old_id: str
    object_id: str


def changed_files(repository: Repository, base: str, merge: str) -> list[ChangedFile]:
    fields = repository.run("diff-tree", "-r", "-z", "--no-renames", base, merge).split(b"\0")
    return [
        ChangedFile(os.fsdecode(path), *facts.decode().removeprefix(":").split()[:4])
        for facts, path in zip(fields[::2], fields[1::2], strict=False)
    ]


def project_of(files: Sequence[ChangedFile], folders: Sequence[str]) -> str:
    """The one project whose source the work changes, given that it changes tests as well."""
    touched = set()
    for file in files:
        owner = max((f for f in folders if within(f, file.path)), key=lambda f: len(f.strip(".")), default=None)
        if owner and not is_test(file.path) and is_source(within(owner, file.path) or ""):
            touched.add(owner)
    has_tests = any(is_test(file.path) for file in files)
    if not touched:
        what = "tests" if has_tests else "docs, packaging or files outside the projects in ownbench.toml"
        raise UnbuildableError("changes no source", f"It changes only {what}, so there is nothing to solve.")
    if not has_tests:
        raise UnbuildableError(
            "changes no tests",
            "Nothing would tell a right solution from a wrong one. Changes that come with tests become tasks.",
        )
    if len(touched) > 1:
        raise UnbuildableError(
            "changes several projects",
            f"It changes {' and '.join(sorted(touched))}. To test them together, list one project that holds both.",
        )
    return touched.pop()


def split(repository: Repository, work: Merged, base: str, files: Sequence[ChangedFile], project: str) -> Change:
    _require_patchable(repository, files)
    tests = [file for file in files if is_test(file.path)]
    rest = [file for file in files if not is_test(file.path)]
    with tempfile.TemporaryDirectory() as scratch:
        index = Path(scratch) / "index"
        reference, hidden_tests = (_patch(repository, index, base, part) for part in (rest, tests))
        repository.run("read-tree", base, index=index)
        for patch in (hidden_tests, reference):
            repository.run("apply", "--cached", "--whitespace=nowarn", stdin=patch, index=index)
        rebuilt = repository.run("write-tree", index=index).decode().strip()
    if rebuilt != repository.text("rev-parse", f"{work.commit.id}^{{tree}}"):
        raise UnbuildableError(
            "cannot be split", "Its tests and the rest, applied to the base, do not give the merged tree."
        )
    return Change(
        pull=work.pull,
        base_commit=base,
        project=project,
        messages=tuple(f"{part.subject}\n\n{part.body}" for part in work.parts) + _merge_message(work),
        reference=reference,
        hidden_tests=hidden_tests,
        reference_paths=tuple(file.path for file in rest),
        test_paths=tuple(file.path for file in tests),
    )


def _merge_message(work: Merged) -> tuple[str, ...]:
    return (work.commit.body,) if work.commit.is_merge else ()


def _patch(repository: Repository, index: Path, base: str, files: Sequence[ChangedFile]) -> bytes:
    repository.run("read-tree", base, index=index)
    entries = b"".join(f"{file.mode} {file.object_id}\t".encode() + os.fsencode(file.path) + b"\0" for file in files)
    repository.run("update-index", "-z", "--index-info", stdin=entries, index=index)
    return repository.run("diff-index", "--cached", "-p", "--binary", "--full-index", "--no-renames", base, index=index)


def _require_patchable(repository: Repository, files: Sequence[ChangedFile]) -> None:
    if len(files) > MAX_CHANGED_FILES:
        raise UnbuildableError("is too large", f"It changes {len(files)} files; the limit is {MAX_CHANGED_FILES}.")
    if moved := [file.path for file in files if SUBMODULE in (file.old_mode, file.mode)]:
        raise UnbuildableError(
            "changes a submodule",
            f"A patch cannot carry the change to {moved[0]}. Add the submodule's repository with `ownbench init`.",
        )
    blobs = {blob: file.path for file in files for blob in (file.old_id, file.object_id) if blob.strip("0")}
    listing = repository.run("cat-file", "--batch-check=%(objectsize)", stdin="\n".join(blobs).encode())
    if b"missing" in listing:
        raise UnbuildableError("cannot be split", "The repository lacks a file that it changes. Use a fresh clone.")
    if sum(map(int, listing.split())) > MAX_CHANGED_BYTES:
        raise UnbuildableError("is too large", f"The files that it changes hold over {MAX_CHANGED_BYTES >> 20} MB.")
    for (blob, path), size in zip(blobs.items(), map(int, listing.split()), strict=True):
        if size in LFS_POINTER_SIZES and lfs_object_id(repository.run("cat-file", "blob", blob)):
            raise UnbuildableError(
                "changes a Git LFS file",
                f"A patch would carry only the pointer to {path}. Keep files that tests need in git itself.",
            )
