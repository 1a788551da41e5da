"""Runs `ownbench`, keeps a copy of every test run that validation asks for, and times those and the images' builds.

build_cost.py calls this script.

Usage: recorded_build.py FOLDER ARGUMENT...
"""

import contextlib
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from ownbench.cli.app import main
from ownbench.tasks.sandbox.docker import provider
from ownbench.tasks.task_folder import ExpectedTests, write_json
from ownbench.tasks.validate.sandbox_runner import GraderResults, SandboxRunner

RECORDING = Path(sys.argv.pop(1))
grade = SandboxRunner.grade


@contextlib.contextmanager
def timed(part: str) -> Iterator[None]:
    """Appends the seconds that a block takes to the file of its part of the build."""
    started = time.perf_counter()
    try:
        yield
    finally:
        with RECORDING.with_suffix(f".{part}").open("a", encoding="utf-8") as file:
            print(time.perf_counter() - started, file=file)


async def recorded(runner: SandboxRunner, patch: bytes, expected: ExpectedTests) -> GraderResults:
    folder = RECORDING / runner.scratch.name
    if not folder.exists():
        shutil.copytree(runner.task.path, folder / "task")
    run = folder / f"run-{time.monotonic_ns()}"
    run.mkdir()
    (run / "agent.patch").write_bytes(patch)
    with timed("tests"):
        results = await grade(runner, patch, expected)
    made = zip(expected.stages, results.stages, strict=False)
    calls = tuple(call.model_copy(update={"canary": report.canary is not None}) for call, report in made)
    write_json(run / "calls.json", ExpectedTests(stages=calls))
    return results


setattr(SandboxRunner, "grade", recorded)  # noqa: B010
setattr(provider, "build_image", timed("images")(vars(provider)["build_image"]))  # noqa: B010
main()
