"""Times a first build against the same installs and test runs without ownbench, and then times a second build.

The build has one worker, the local sandbox and empty caches. The bare replay also starts with empty caches, installs
each set of dependencies once, and runs the same test commands on the same patches, in one working tree for each task.
"""

import argparse
import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from harness import seconds_for

from ownbench.tasks.registries import installer_environment
from ownbench.tasks.sandbox.local.provider import new_root, remove_root, scrubbed_environment
from ownbench.tasks.task_folder import ExpectedTests, TaskFolder
from ownbench.warehouse.store.dataset import folder_digest
from ownbench.warehouse.workspace import Workspace

TARGET = 1.5
RESET = "git --git-dir=../opt/ownbench/base.git --work-tree=."


class BareInstall:
    """Installs one set of dependencies in a plain folder, and runs tests there with no sandbox."""

    def __init__(self, workspace: Workspace) -> None:
        self.root = new_root(workspace)
        self.env = scrubbed_environment(workspace, self.root)
        own = {"HOME": str(Path.home()), "UV_CACHE_DIR": str(workspace.cache / "uv")}
        self.installer_env = installer_environment() | self.env | own

    def install(self, script: Path) -> float:
        folder = shutil.copytree(script.parent, self.root / "opt/ownbench" / script.parent.name, dirs_exist_ok=True)
        started = time.perf_counter()
        command = ["bash", str(folder / script.name)]
        subprocess.run(command, cwd=self.root, env=self.installer_env, check=True, capture_output=True)
        return time.perf_counter() - started

    def set_up(self, task: TaskFolder) -> float:
        for leftover in ("repo", "tests", "opt/ownbench/base.git"):
            remove_root(self.root / leftover)
        shutil.copytree(task.tests, self.root / "tests")
        return self.install(task.environment / "project/setup.sh")

    def test(self, task: TaskFolder, run: Path) -> float:
        patches = shlex.join(map(str, (task.hidden_tests, run / "agent.patch")))
        script = f"{RESET} reset --hard && {RESET} clean -fd && git apply --allow-empty {patches}"
        subprocess.run(script, shell=True, cwd=self.root / "repo", check=True, capture_output=True)
        commands = {suite.project: suite.command for suite in task.plan().suites}
        started = time.perf_counter()
        for call in ExpectedTests.model_validate_json((run / "calls.json").read_bytes()).stages:
            command = re.sub(r"\{report\}", shlex.quote(str(self.root / "report.xml")), commands[call.project])
            self._run(command.replace("{files}", shlex.join(call.arguments)), call.project, call.seconds)
        return time.perf_counter() - started

    def _run(self, command: str, folder: str, seconds: int) -> None:
        quiet = subprocess.DEVNULL
        with subprocess.Popen(
            ["bash", "-c", command],
            cwd=self.root / "repo" / folder,
            env=self.env,
            stdin=quiet,
            stdout=quiet,
            stderr=quiet,
            start_new_session=True,
        ) as process:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(seconds)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def replay(recording: Path, workspace: Workspace) -> tuple[float, float]:
    """Repeats a recorded build without ownbench, and returns the seconds spent on installs and on tests."""
    groups = defaultdict(list)
    for task in map(TaskFolder, sorted(recording.glob("*/task"))):
        groups[folder_digest(task.environment / "dependencies")].append(task)
    installs = tests = 0.0
    for tasks in groups.values():
        bare = BareInstall(workspace)
        try:
            installs += bare.install(tasks[0].environment / "dependencies/install.sh")
            for task in tasks:
                installs += bare.set_up(task)
                tests += sum(bare.test(task, run.parent) for run in sorted(task.path.parent.glob("*/calls.json")))
        finally:
            remove_root(bare.root)
    return installs, tests


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path)
    parser.add_argument("--limit", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        build = ("build", options.repository, "--limit", options.limit, "--sandbox", "local", "--workers", 1)
        recorder = Path(__file__).with_name("recorded_build.py")
        first, second = (
            seconds_for("python", recorder, folder / name, *build, "--workspace", folder / "workspace")
            for name in ("first", "second")
        )
        installs, tests = replay(folder / "first", Workspace.create(folder / "bare"))
        runs = {name: len(list(folder.glob(f"{name}/*/run-*"))) for name in ("first", "second")}
    print(f"first build   {first:7.1f}s   {runs['first']} test runs")
    print(f"bare          {installs + tests:7.1f}s   installs {installs:.1f}s, tests {tests:.1f}s")
    print(f"ratio         {first / (installs + tests):7.2f}    target {TARGET:.2f}")
    print(f"second build  {second:7.1f}s   {runs['second']} test runs")


if __name__ == "__main__":
    main()
