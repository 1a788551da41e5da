"""`ownbench`, keeping a copy of every test run that validation asks for. build_cost.py calls it.

Usage: recorded_build.py FOLDER ARGUMENT...
"""

import shutil
import sys
import time
from pathlib import Path

from ownbench.cli.app import main
from ownbench.tasks.task_folder import Expected, write_json
from ownbench.tasks.validate.sandbox_runner import Bench, Results

RECORDING = Path(sys.argv.pop(1))
grade = Bench.grade


async def recorded(bench: Bench, patch: bytes, expected: Expected) -> Results:
    folder = RECORDING / bench.scratch.name
    if not folder.exists():
        shutil.copytree(bench.task.path, folder / "task")
    run = folder / f"run-{time.monotonic_ns()}"
    run.mkdir()
    (run / "agent.patch").write_bytes(patch)
    results = await grade(bench, patch, expected)
    write_json(run / "stages.json", Expected(stages=expected.stages[: len(results.stages)]))
    return results


setattr(Bench, "grade", recorded)  # noqa: B010
main()
