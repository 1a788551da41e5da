import io
import tracemalloc

import pytest

from ownbench.schemas.errors import UsageError
from ownbench.tasks.agents.baselines import BASELINE_AGENTS
from ownbench.tasks.sandbox import limits
from ownbench.tasks.sandbox.docker import environment
from ownbench.tasks.sandbox.docker.container import Container
from support.agents import Scripted
from support.machine import IMAGE
from support.repos import FIX
from support.stages import build_one, trial


@pytest.fixture
def small(monkeypatch):
    for name, value in {"MAX_OUTPUT_BYTES": 100, "MAX_FOLDER_BYTES": 150, "MAX_FOLDER_FILES": 3}.items():
        monkeypatch.setattr(limits, name, value)


def downloaded(source, target, files):
    download = limits.Download(source, target)
    for name, content in files.items():
        download.store((name,), len(content), io.BytesIO(content))
    return {path.name: path.read_bytes() for path in target.iterdir()}, list(download.limits_reached)


@pytest.mark.usefixtures("small")
def test_a_long_log_keeps_whole_lines_from_its_start_and_its_end(tmp_path):
    lines = [b"%06d\n" % number for number in range(1000)]
    kept, said = downloaded("/logs/agent", tmp_path, {"log": b"".join(lines)})
    assert kept["log"].splitlines(keepends=True) == [*lines[:7], limits.CUT, lines[-1]]
    assert "/logs/agent/log was over the limit" in said[0]


@pytest.mark.usefixtures("small")
def test_no_other_file_takes_the_room_of_the_verdict(tmp_path):
    files = dict.fromkeys("ab", b"x" * 90) | dict.fromkeys("cde", b"") | {"results.json": b"x" * 500}
    kept, said = downloaded("/logs/verifier", tmp_path, files)
    assert kept == {name: files[name] for name in ("a", "c", "d", "results.json")}
    assert len(said) == 1


@pytest.mark.usefixtures("small")
def test_what_a_verifier_is_to_grade_is_never_cut(tmp_path):
    assert downloaded("/logs/artifacts", tmp_path, {"a": b"x" * 500}) == ({"a": b"x" * 500}, [])


def test_a_task_may_ask_for_more_disk_and_the_user_has_the_last_word(monkeypatch):
    assert [limits.disk_bytes(asked) // limits.MB for asked in (None, 5, 50_000)] == [10_000, 10_000, 50_000]
    monkeypatch.setenv(limits.DISK_VARIABLE, "7")
    assert limits.disk_bytes(50_000) == 7 * limits.MB
    monkeypatch.setenv(limits.DISK_VARIABLE, "7GB")
    with pytest.raises(UsageError, match="is '7GB'"):
        limits.disk_bytes(None)


@pytest.mark.slow
@pytest.mark.usefixtures("docker")
def test_what_a_command_prints_is_not_all_held_in_memory(workspace):
    with Container(workspace.id, "test").running(IMAGE) as container:
        tracemalloc.start()
        try:
            done = container.run(["sh", "-c", "yes | head -c 100000000; echo end"])
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert (done.status, done.is_cut, done.stdout[-6:], peak < 60 * limits.MB) == (0, True, "y\nend\n", True)


@pytest.mark.slow
def test_work_that_is_stopped_for_the_machines_lack_of_room_is_not_graded(workspace, repo, docker, monkeypatch):
    repo.commit("Fix add (#1)", FIX)
    build_one(workspace, repo, docker)
    nearly_full = environment.WATCH_DISK.replace("$(stat -f -c '%a * %S' /)", "100000")
    monkeypatch.setattr(environment, "WATCH_DISK", nearly_full)
    monkeypatch.setitem(BASELINE_AGENTS, "scripted", Scripted("head -c 1000000 /dev/zero >/tmp/a; sleep 60"))
    attempt = trial(workspace, "scripted", docker)
    assert (attempt.outcome, "is full" in attempt.error) == ("env_error", True)
