import asyncio
import os
import select
import signal

import pytest
from harbor.environments.base import SandboxBuildFailedError

from ownbench.schemas.records import SandboxKind
from ownbench.tasks.sandbox.environment import new_sandbox, open_sandbox

pytestmark = pytest.mark.usefixtures("home")


@pytest.fixture
def run():
    with asyncio.Runner() as runner:
        yield runner.run


@pytest.fixture
def start(workspace, make_task, run):
    """Returns a function that starts a sandbox for a task with the given scripts."""
    sandboxes = []

    def start_sandbox(**parts):
        sandboxes.append(new_sandbox(workspace, SandboxKind.LOCAL, make_task(**parts)))
        run(sandboxes[-1].start(force_build=False))
        return sandboxes[-1]

    yield start_sandbox
    for sandbox in sandboxes:
        run(sandbox.stop(delete=True))


@pytest.fixture
def pipe(tmp_path):
    """Yields a named pipe, and a function that waits for its next data. That is empty once every writer has ended."""
    os.mkfifo(path := tmp_path / "pipe")
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as reader:
        yield path, lambda seconds=20: reader.read(100) if select.select([reader], [], [], seconds)[0] else None


def test_a_command_runs_in_the_repository_and_returns_its_output_and_status(start, run):
    sandbox = start()
    done = run(sandbox.exec(r"pwd; printf 'bad \377' >&2; exit 3"))
    assert (done.stdout, done.stderr, done.return_code) == (f"{sandbox.root}/repo\n", "bad \ufffd", 3)
    assert run(sandbox.exec("pwd", cwd="/logs/agent")).stdout == f"{sandbox.root}/logs/agent\n"


def test_only_the_absolute_paths_of_harbor_and_ownbench_are_moved_into_the_sandbox(start, run):
    sandbox = start()
    moved = ["/logs/agent", "/tests", "/solution/solve.sh", "/opt/ownbench/project"]
    untouched = ["src/tests", "/testsuite", "/opt/other", "/usr/bin"]
    printed = run(sandbox.exec(f"echo {' '.join(moved + untouched)}")).stdout.split()
    assert printed == [f"{sandbox.root}{path}" for path in moved] + untouched


def test_a_command_has_the_given_variables_and_those_of_the_task_but_not_the_users(start, run, monkeypatch):
    monkeypatch.setenv("USERS_OWN", "private")
    sandbox = start(install="echo export ACTIVATED=yes >opt/ownbench/dependencies/activate.sh")
    done = run(sandbox.exec("echo $GIVEN $ACTIVATED ${USERS_OWN:-unset} $HOME", env={"GIVEN": "given"}))
    assert done.stdout.split() == ["given", "yes", "unset", f"{sandbox.root}/home"]


def test_an_upload_over_an_installed_file_does_not_reach_other_sandboxes(start, run, tmp_path):
    first, second = (start(install="echo original >opt/shared") for _ in range(2))
    (tmp_path / "upload").mkdir()
    (tmp_path / "upload/shared").write_text("replaced\n")
    run(first.upload_dir(tmp_path / "upload", "/opt"))
    assert [(sandbox.root / "opt/shared").read_text() for sandbox in (first, second)] == ["replaced\n", "original\n"]


def test_a_downloaded_folder_has_nested_files_and_no_links(start, run, tmp_path):
    sandbox, target = start(), tmp_path / "downloaded"
    run(sandbox.exec("mkdir deep; echo text >deep/log; ln -s deep/log link", cwd="/logs/agent"))
    run(sandbox.download_dir("/logs/agent", target))
    assert ([path.name for path in target.iterdir()], (target / "deep/log").read_text()) == (["deep"], "text\n")


def test_a_background_service_outlives_its_command_and_ends_with_the_sandbox(start, run, pipe):
    sandbox, (path, read) = start(), pipe
    root = sandbox.root
    assert run(sandbox.exec(f"exec 3>{path}; sleep 60 &")).return_code == 0
    assert read(0) is None
    run(sandbox.stop(delete=True))
    assert (read(), root.exists()) == (b"", False)
    with pytest.raises(RuntimeError, match="not running"):
        run(sandbox.exec("true"))


def test_a_cancelled_command_is_asked_to_end_before_it_is_killed(start, run, pipe):
    sandbox, (path, read) = start(), pipe
    script = f"exec 3>{path}; trap 'echo terminated >&3; exit' TERM; echo started >&3; while :; do sleep 0.01; done"

    async def cancel_once_started():
        command = asyncio.create_task(sandbox.exec(script))
        await asyncio.to_thread(read)
        command.cancel()
        await asyncio.wait([command])
        return command.cancelled()

    assert (run(cancel_once_started()), read(), read()) == (True, b"terminated\n", b"")


@pytest.mark.slow
def test_a_command_that_ignores_the_end_of_its_time_is_killed(start, run):
    done = run(start().exec("trap '' TERM; echo so far; sleep 60", timeout_sec=1))
    assert (done.stdout, done.return_code) == ("so far\n", -signal.SIGKILL)


def test_a_failed_build_is_reported_as_harbors_build_error(start):
    with pytest.raises(SandboxBuildFailedError, match="no compiler"):
        start(install="echo no compiler; exit 1")


def test_a_task_that_ownbench_did_not_build_is_refused(workspace, make_task):
    task = make_task()
    (task.environment / "dependencies/install.sh").unlink()
    with pytest.raises(FileNotFoundError, match="not the environment of a task that ownbench built"):
        open_sandbox(workspace, SandboxKind.LOCAL, task)
