"""Looks in the agent's sandbox for anything from after the base commit."""

import hashlib
import os
import re
import shlex
import tarfile
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path, PurePosixPath

from ownbench.tasks.repo.patches import new_blob_ids
from ownbench.tasks.repo.paths import is_source, is_test
from ownbench.tasks.task_folder import TaskFolder, VerifierPlan
from ownbench.warehouse.analysis.format import counted


def inventory_command(plan: VerifierPlan) -> str:
    """Returns the shell script that lists what an agent's sandbox holds, for `find_leaks` to read."""
    names = {re.sub(r"([*?\[\\])", r"\\\1", PurePosixPath(path).name) for path in _changed_code_paths(plan)}
    script = (files(__package__) / "inventory.sh").read_text(encoding="utf-8")
    return f"set -- {shlex.join(sorted(names))}\n{script}"


def find_leaks(inventory: str, task: TaskFolder, plan: VerifierPlan) -> list[str]:
    """Describes each thing in a sandbox's inventory that could reveal the solution or the hidden tests."""
    facts: dict[str, list[str]] = {}
    for line in inventory.split("\n"):
        kind, _, value = line.partition(" ")
        facts.setdefault(kind, []).append(value)
    base = set(_blob_ids(task.tree))
    future = new_blob_ids(task.reference.read_bytes() + task.hidden_tests.read_bytes()) - base
    # A copy of the project keeps a file's name and its folder's, wherever it is installed.
    endings = tuple("/" + "/".join(PurePosixPath(path).parts[-2:]) for path in _changed_code_paths(plan))

    leaks = [f"the remote {name}" for name in facts.get("remote", [])]
    leaks += [f"the folder {name}" for name in facts.get("folder", [])]
    if len(history := facts.get("commit", []) + facts.get("tag", [])) != 1:
        leaks.append(f"{len(history)} commits and tags instead of one")
    if foreign := set(facts.get("blob", [])) - base:
        leaks.append(f"{counted(len(foreign), 'git object')} that the base commit lacks")
    for blob, _, path in (fact.partition(" ") for fact in facts.get("file", [])):
        if blob in future and path.endswith(endings):
            leaks.append(f"{path} as it is after the change")
    return leaks


def _changed_code_paths(plan: VerifierPlan) -> list[str]:
    return [path for path in plan.changed_paths if is_source(path) or is_test(path)]


def _blob_ids(tree: Path) -> Iterator[str]:
    with tarfile.open(tree, encoding="utf-8") as archive:
        for member in archive:
            stream = archive.extractfile(member) if member.isfile() else None
            content = stream.read() if stream else os.fsencode(member.linkname)
            yield hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False).hexdigest()
