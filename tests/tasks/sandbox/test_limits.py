import io

import pytest

from ownbench.schemas.errors import UsageError
from ownbench.tasks.sandbox import limits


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
