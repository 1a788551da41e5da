import os

import pytest

from ownbench.tasks.runtime import live_log
from ownbench.tasks.runtime.progress import begin_step, copying_output, showing_steps
from support.github import Heard, listening

OUTPUT = "\x1b[31mé\x1b[0m s3cret token\nhttps://me:pa55@host/simple\x07 s3cret token".encode()


@pytest.mark.parametrize("size", [1, 2, 3, 7, 1000])
def test_output_is_redacted_wherever_its_chunks_are_split(workspace, size):
    with showing_steps("calc-1", workspace) as activity, copying_output(["s3cret token"]) as copy:
        for start in range(0, len(OUTPUT), size):
            copy(OUTPUT[start : start + size])
    assert activity.log.path.read_text() == "é ****\nhttps://****@host/simple ****"


def test_an_unfinished_line_can_be_read_at_once(workspace):
    with showing_steps("calc-1", workspace) as activity, copying_output(["s3cret"]) as copy:
        copy(b"tests/test_add.py ..")
        assert activity.log.path.read_text() == "tests/test_add.py .."


def test_a_log_keeps_its_latest_output_within_the_limit(workspace, monkeypatch):
    monkeypatch.setattr(live_log, "MAX_BYTES", 1000)
    log = live_log.LiveLog(workspace, "calc-1")
    for text in ["x" * 5000, *map(str, range(1000))]:
        log.write_line(text)
        assert log.path.stat().st_size <= 1000
    assert log.path.read_bytes().startswith(live_log.RESTARTED)
    assert log.path.read_text().endswith("998\n999\n")


def test_a_log_is_replaced_and_named_only_when_there_is_work_and_old_logs_are_then_removed(workspace):
    for name in ("calc-1", "calc-2", "../old"):
        (log := live_log.LiveLog(workspace, name)).write_line("earlier")
    os.utime(log.path, (0, 0))
    with listening(Heard()) as heard, showing_steps("calc-1", workspace) as activity:
        assert (activity.log.path.read_text(), heard.notes) == ("earlier\n", [])
        begin_step("pinning")
        begin_step("installing")
    assert heard.notes == [f"The log of calc-1 is {activity.log.path}"]
    assert [line.split()[-1] for line in activity.log.path.read_text().splitlines()] == ["pinning", "installing"]
    assert sorted(path.name for path in log.path.parent.iterdir()) == ["calc-1.log", "calc-2.log"]


def test_a_log_that_cannot_be_written_stops_no_work(workspace):
    workspace.cache.touch()
    with showing_steps("calc-1", workspace):
        begin_step("pinning")
