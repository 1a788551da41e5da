"""Times a first build in Docker against the same installs and test runs without ownbench, and then a second build.

The build has one worker and empty caches. Other arguments, such as `--limit 5`, go to `ownbench build`.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import docker
from bare_replay import replay
from harness import seconds_for

from ownbench.tasks.task_folder import ExpectedTests
from ownbench.tasks.validate.session import REST

TASK_IMAGES = "ownbench=task"


def calls_in(recording: Path) -> list[str]:
    """Returns the name of each call of the test runner that was recorded for one task."""
    runs = [ExpectedTests.model_validate_json(file.read_bytes()) for file in recording.glob("run-*/calls.json")]
    return [call.name for run in runs for call in run.stages]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("repository", type=Path)
    options, arguments = parser.parse_known_args()
    if docker.from_env().images.list(filters={"label": TASK_IMAGES}):
        sys.exit(f"A first build needs an empty cache. Run `docker image prune --all --filter label={TASK_IMAGES}`.")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        build = ("build", options.repository, *arguments, "--sandbox", "docker", "--workers", 1)
        recorder = Path(__file__).with_name("recorded_build.py")
        first, second = (
            seconds_for("python", recorder, folder / name, *build, "--workspace", folder / "workspace")
            for name in ("first", "second")
        )
        valid = len(list(folder.glob("workspace/tasks/*/task.toml")))
        print(f"{valid} valid tasks were built in {first:.0f} s. Now their installs and tests run bare.", flush=True)
        installs, tests = replay(folder / "first")
        calls = {name: [calls_in(task) for task in folder.glob(f"{name}/*")] for name in ("first", "second")}
    print(f"first build   {first:7.1f}s   {sum(map(len, calls['first']))} calls of the test runner")
    print(f"bare          {installs + tests:7.1f}s   installs {installs:.1f}s, tests {tests:.1f}s")
    print(f"ratio         {first / (installs + tests):7.2f}")
    print(f"second build  {second:7.1f}s   {sum(map(len, calls['second']))} calls of the test runner")
    print("runs of the whole suite, for each task:", *(names.count(REST) for names in calls["first"]))


if __name__ == "__main__":
    main()
