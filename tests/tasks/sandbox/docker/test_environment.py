import asyncio

import pytest
from harbor.environments.base import SandboxBuildFailedError

from ownbench.schemas.errors import UsageError
from ownbench.schemas.records import SandboxKind
from ownbench.tasks.agents.baselines import BASELINE_AGENTS
from ownbench.tasks.sandbox.docker import environment
from ownbench.tasks.sandbox.docker.container import Container
from ownbench.tasks.sandbox.environment import new_sandbox, started
from ownbench.tasks.sandbox.limits import DISK_VARIABLE
from support.agents import Scripted
from support.machine import IMAGE
from support.repos import FIX
from support.stages import build_one, trial


def test_the_container_has_the_tasks_memory_and_no_network_even_if_the_task_asks_for_one(workspace, make_task):
    task = make_task(config='[environment]\nmemory_mb = 256\nnetwork_mode = "public"')
    container = new_sandbox(workspace, SandboxKind.DOCKER, task).container
    assert (container.memory_mb, container.network, container.binds) == (256, "none", [])
    assert container.workspace_id == workspace.id


def test_a_malformed_disk_limit_is_refused_before_anything_starts(workspace, make_task, monkeypatch):
    monkeypatch.setenv(DISK_VARIABLE, "0")
    with pytest.raises(UsageError, match=DISK_VARIABLE):
        new_sandbox(workspace, SandboxKind.DOCKER, make_task())


@pytest.mark.parametrize(
    ("name", "reason"), [("docker-compose.yaml", "needs Docker Compose"), ("README", "no environment/Dockerfile")]
)
def test_an_imported_task_that_cannot_be_built_says_why_when_it_starts(workspace, docker, make_task, name, reason):
    task = make_task()
    (task.environment / "dependencies/install.sh").unlink()
    (task.environment / "Dockerfile").rename(task.environment / name)
    sandbox = new_sandbox(workspace, docker, task)
    with pytest.raises(SandboxBuildFailedError, match=reason):
        asyncio.run(sandbox.start(force_build=False))


@pytest.mark.slow
def test_a_command_gets_no_secret_and_only_its_plain_files_are_downloaded(
    workspace, docker, make_task, tmp_path, monkeypatch
):
    monkeypatch.setenv("GH_TOKEN", "the-users-token")
    sandbox = new_sandbox(workspace, docker, make_task())
    sandbox.image = IMAGE

    async def work():
        async with started(sandbox):
            variables = {"GIVEN": "given", "COPIED": "the-users-token"}
            await sandbox.exec("echo $GIVEN ${COPIED:-unset} >log; ln -s log link", "/logs/agent", variables, user=1000)
            await sandbox.download_dir("/logs/agent", tmp_path / "logs")

    asyncio.run(work())
    assert {path.name: path.read_text() for path in (tmp_path / "logs").iterdir()} == {"log": "given unset\n"}


@pytest.mark.slow
def test_work_that_is_stopped_because_the_disk_is_full_is_not_graded(workspace, repo, docker, monkeypatch):
    repo.commit("Fix add (#1)", FIX)
    build_one(workspace, repo, docker)
    nearly_full = environment.WATCH_DISK.replace("$(stat -f -c '%a * %S' /)", "100000")
    monkeypatch.setattr(environment, "WATCH_DISK", nearly_full)
    monkeypatch.setitem(BASELINE_AGENTS, "scripted", Scripted("head -c 1000000 /dev/zero >/tmp/a; sleep 60"))
    attempt = trial(workspace, "scripted", docker)
    assert (attempt.outcome, "is full" in attempt.error) == ("env_error", True)


@pytest.mark.slow
def test_the_grader_and_harbors_preparations_for_it_run_as_one_command(workspace, repo, docker, monkeypatch):
    repo.commit("Fix add (#1)", FIX)
    build_one(workspace, repo, docker)
    commands, run = [], Container.run

    def recorded(container, arguments, *others, **options):
        if container.purpose.endswith("__verifier") and "/tests/test.sh" in arguments[-1]:
            commands.append(arguments[-1])
        return run(container, arguments, *others, **options)

    monkeypatch.setattr(Container, "run", recorded)
    assert trial(workspace, "oracle", docker).outcome == "pass"
    (command,) = commands
    assert command.startswith(" && ".join(environment.BEFORE_THE_GRADER))
