"""Repeats the installs and test runs of a recorded build in plain containers, and times only those commands."""

import contextlib
import os
import re
import shlex
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import docker

from ownbench.tasks.build.container.dockerfile import instructions_in
from ownbench.tasks.registries.settings import read_registry_settings
from ownbench.tasks.sandbox.docker.build import build_network
from ownbench.tasks.sandbox.docker.build_secrets import build_arguments
from ownbench.tasks.task_folder import AGENT_USER, ExpectedTests, TaskFolder
from ownbench.warehouse.store.dataset import folder_digest

OWN_LAYERS = "\nCOPY project "
GIT = "git --git-dir=/opt/ownbench/base.git --work-tree=."
ACTIVATED = "--env=BASH_ENV=/opt/ownbench/dependencies/activate.sh"
ONLY_THE_CANARY = "--env=OWNBENCH_ONLY_TEST=canary"


def _docker(*arguments: object, may_fail: bool = False) -> str:
    # The index settings travel in the environment, so that they stay out of the list of processes.
    env = os.environ | build_arguments(read_registry_settings())
    done = subprocess.run(["docker", *map(str, arguments)], env=env, capture_output=True, text=True, errors="replace")
    if done.returncode and not may_fail:
        raise SystemExit(f"docker {arguments[0]} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout.strip()


@dataclass(frozen=True)
class Container:
    """A plain container, whose methods return the seconds that the commands took."""

    id: str

    def run(self, *command: str, options: tuple[str, ...] = (), may_fail: bool = False) -> float:
        started = time.perf_counter()
        _docker("exec", *options, self.id, *command, may_fail=may_fail)
        return time.perf_counter() - started

    def copy(self, source: Path, target: str) -> None:
        self.run("mkdir", "-p", target if source.is_dir() else str(Path(target, source.name).parent))
        _docker("cp", f"{source}/." if source.is_dir() else source, f"{self.id}:{target}")

    def install(self, task: TaskFolder, dockerfile: str) -> float:
        seconds, online = 0.0, ("--env=FTP_PROXY", "--env=ftp_proxy")
        for instruction in instructions_in(dockerfile, "Dockerfile"):
            if instruction.keyword == "COPY":
                self.copy(task.environment / instruction.words[0], instruction.words[1])
            elif instruction.keyword == "RUN":
                seconds += self.run("sh", "/opt/ownbench/online.sh", instruction.text, options=online)
        return seconds

    def start_services(self, task: TaskFolder) -> float:
        if not (task.environment / "project/services.sh").exists():
            return 0
        return self.run("bash", "/opt/ownbench/project/services.sh", "prepare", options=(ACTIVATED,))

    def test(self, task: TaskFolder, run: Path) -> float:
        self.copy(run / "agent.patch", "/tests/")
        patches = "/tests/hidden.patch /tests/agent.patch"
        script = (
            f"cd /repo && {GIT} reset --hard && {GIT} clean -fd && chown -R {AGENT_USER}: . && chmod -R a+rX /tests"
        )
        self.run("bash", "-c", f"{script} && runuser -u {AGENT_USER} -- git apply --allow-empty {patches}")
        seconds, commands = 0.0, {suite.project: suite.command for suite in task.plan().suites}
        for call in ExpectedTests.model_validate_json((run / "calls.json").read_bytes()).stages:
            command = re.sub(r"\{report\}", "/tmp/report.xml", commands[call.project])
            limited = ("timeout", "--signal=KILL", str(call.seconds), "bash", "-c")
            options = (ACTIVATED, f"--user={AGENT_USER}", f"--workdir=/repo/{call.project}")
            command = command.replace("{files}", shlex.join(call.arguments))
            seconds += self.run(*limited, command, options=options, may_fail=True)
            if call.canary:  # the grader calls the runner once more, which in Go and Rust runs only the canary
                seconds += self.run(*limited, command, options=(*options, ONLY_THE_CANARY), may_fail=True)
        return seconds


@contextlib.contextmanager
def _container(image: str, network: str) -> Iterator[Container]:
    container = Container(_docker("run", "--detach", "--init", f"--network={network}", image, "sleep", "infinity"))
    try:
        yield container
    finally:
        _docker("rm", "--force", container.id)


def _dockerfile(task: TaskFolder) -> tuple[str, str]:
    """Returns the part of a task's Dockerfile that other tasks share, and the part that is its own."""
    shared, start, own = (task.environment / "Dockerfile").read_text(encoding="utf-8").partition(OWN_LAYERS)
    return shared, start + own


def replay(recording: Path) -> tuple[float, float]:
    """Returns the seconds spent on installs, with each set of dependencies installed once, and on tests."""
    groups = defaultdict(list)
    for task in map(TaskFolder, sorted(recording.glob("*/task"))):
        groups[_dockerfile(task)[0], folder_digest(task.environment / "dependencies")].append(task)
    installs = tests = 0.0
    online = build_network(docker.from_env(), read_registry_settings())
    for (shared, _), tasks in groups.items():
        images = re.findall(r"^FROM (\S+)", shared, re.MULTILINE)
        if len(images) > 1:
            raise SystemExit("This benchmark needs a repository whose tasks are built from one image.")
        with _container(images[0], online) as container:
            installs += container.install(tasks[0], shared)
            with_dependencies = _docker("commit", container.id)
        for task in tasks:
            with _container(with_dependencies, online) as container:
                installs += container.install(task, _dockerfile(task)[1])
                with_project = _docker("commit", container.id)
            with _container(with_project, "none") as container:
                installs += container.start_services(task)
                container.copy(task.tests, "/tests")
                tests += sum(container.test(task, run) for run in sorted(task.path.parent.glob("run-*")))
            _docker("rmi", "--no-prune", with_project)
        _docker("rmi", with_dependencies)
    return installs, tests
