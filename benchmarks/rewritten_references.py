"""Grades random rewrites of each task's reference that keep its behaviour. Every rewrite should pass."""

import argparse
import asyncio
import random
import subprocess
import sys
import tarfile
from collections import Counter
from pathlib import Path

from rewriting import REWRITES, Files, Solution

from ownbench.schemas.records import SandboxKind, Status, TaskVersion
from ownbench.tasks.grading.grade_patch import grade_collected
from ownbench.tasks.repo.patches import file_patches
from ownbench.tasks.repo.paths import is_source
from ownbench.tasks.task_folder import TaskFolder
from ownbench.tasks.validate.sandbox_runner import SandboxRunner
from ownbench.warehouse.analysis.format import counted
from ownbench.warehouse.store.catalog import Catalog
from ownbench.warehouse.workspace import Workspace


def solution_of(task: TaskFolder, folder: Path) -> Solution:
    def code() -> Files:
        paths = (path for path in folder.rglob("*") if path.suffix in (".py", ".go") and path.is_file())
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in sorted(paths)}

    with tarfile.open(task.tree) as archive:
        archive.extractall(folder, filter="tar")
    base = code()
    subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True)
    subprocess.run(["git", "apply", "--whitespace=nowarn", task.reference, task.hidden_tests], cwd=folder, check=True)
    tree, changed = code(), (file.name for file in file_patches(task.reference.read_bytes()))
    return Solution(tree, base, [path for path in changed if path in tree and is_source(path)])


async def grade_rewrites(
    workspace: Workspace, version: TaskVersion, sandbox: SandboxKind, seed: int, turns: asyncio.Semaphore
) -> Counter[str]:
    task, tally = TaskFolder(workspace.task_folder(version.ref)), Counter[str]()
    async with turns:
        with workspace.scratch() as scratch:
            solution, runner = solution_of(task, scratch / "tree"), SandboxRunner(workspace, sandbox, task, scratch)
            for rewrite in REWRITES:
                outcome, missed = "had nothing to change", ""
                if files := rewrite(solution, random.Random(f"{seed} {version.task_id} {rewrite.__name__}")):
                    grading = await grade_collected(workspace, sandbox, task, await runner.solution_with(files))
                    outcome = grading.outcome
                    missed = "" if outcome == "pass" else f"\n{grading.evidence().hacks}\n{grading.log[-2500:]}"
                print(f"{version.task_id} {rewrite.__name__}: {outcome}{missed}", flush=True)
                tally[f"{rewrite.__name__}: {outcome}"] += 1
    return tally


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--sandbox", type=SandboxKind, default=SandboxKind.DOCKER)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--task", action="append", help="grade only this task; the option may be repeated")
    options = parser.parse_args()
    workspace, turns = Workspace.open(options.workspace), asyncio.Semaphore(options.workers)
    valid = Catalog.of(workspace).tasks(Status.PENDING, Status.APPROVED)
    chosen = [task for task in valid if task.task_id in (options.task or [task.task_id])]
    tallies = await asyncio.gather(
        *(grade_rewrites(workspace, it, options.sandbox, options.seed, turns) for it in chosen)
    )
    tally = sum(tallies, Counter[str]())
    print(
        f"\n{counted(len(chosen), 'task')}", *(f"{count:4} {what}" for what, count in sorted(tally.items())), sep="\n"
    )
    sys.exit(any(what.endswith(("fail", "hack")) for what in tally))


if __name__ == "__main__":
    asyncio.run(main())
