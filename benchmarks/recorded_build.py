"""Runs `ownbench`, and keeps a copy of every test run that validation asks for. build_cost.py calls this script.

Usage: recorded_build.py FOLDER ARGUMENT...
"""

import shutil
import sys
import time
from pathlib import Path

from ownbench.cli.app import main
from ownbench.tasks.task_folder import ExpectedTests, write_json
from ownbench.tasks.validate.sandbox_runner import GraderResults, SandboxRunner

RECORDING = Path(sys.argv.pop(1))
grade = SandboxRunner.grade


async def recorded(runner: SandboxRunner, patch: bytes, expected: ExpectedTests) -> GraderResults:
    folder = RECORDING / runner.scratch.name
    if not folder.exists():
        shutil.copytree(runner.task.path, folder / "task")
    run = folder / f"run-{time.monotonic_ns()}"
    run.mkdir()
    (run / "agent.patch").write_bytes(patch)
    results = await grade(runner, patch, expected)
    write_json(run / "calls.json", ExpectedTests(stages=expected.stages[: len(results.stages)]))
    return results


setattr(SandboxRunner, "grade", recorded)  # noqa: B010
main()
