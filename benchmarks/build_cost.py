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


def seconds_in(file: Path) -> float:
    return sum(map(float, file.read_text(encoding="utf-8").split()))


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
        images, sandboxes = (seconds_in(folder / f"first.{part}") for part in ("images", "tests"))
    print(f"{'':14}{'ownbench':>9}{'bare':>9}{'ratio':>7}")
    for name, ours, bare in (
        ("first build", first, installs + tests),
        ("  installs", images, installs),
        ("  tests", sandboxes, tests),
    ):
        print(f"{name:14}{ours:8.1f}s{bare:8.1f}s{ours / bare:7.2f}")
    print(f"{'  the rest':14}{first - images - sandboxes:8.1f}s")
    print(f"{'second build':14}{second:8.1f}s")
    for name, tasks in calls.items():
        print(f"calls of the test runner in the {name} build: {sum(map(len, tasks))}")
    print("runs of the whole suite, for each task:", *(names.count(REST) for names in calls["first"]))


if __name__ == "__main__":
    main()
