import json
import shutil
from unittest import mock

import pytest

from ownbench.schemas.records import SandboxKind, Status
from ownbench.tasks.curation.decisions import approve_pending
from ownbench.tasks.task_folder import ExpectedTests, RunnerCall, TaskFolder, write_json
from ownbench.tasks.validate.edited import BadEditError, ready_for_gates
from ownbench.warehouse import store
from ownbench.warehouse.store.catalog import Catalog
from support.repos import FIX, unit_tests
from support.stages import build, draft, trial


def current(workspace):
    catalog = Catalog.of(workspace)
    version = catalog.current["calc-1"]
    return version, catalog.status(version.ref)


def replace_in(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.slow
def test_an_edit_becomes_a_new_version_that_no_rebuild_overwrites(workspace, repo, tmp_path):
    tests = unit_tests(test_add="assert calc.add(1, 2) == 3", test_unfair="assert calc.add(1, 1) == 2")
    repo.commit("Fix add (#1)", FIX | {"tests/test_add.py": tests})
    build(workspace, repo)
    approve_pending(workspace)
    (mined, _), folder = current(workspace), TaskFolder(workspace.dataset / "calc-1")

    (folder.path / ".instruction.md.swp").touch()
    assert "earlier" in build(workspace, repo)["calc-1"].detail

    folder.instruction.write_bytes("\ufeffAdding subtracts.\r\n".encode())
    lists = json.loads(folder.expected_file.read_text())
    lists["stages"][0]["fail_to_pass"].remove("tests.test_add.T.test_unfair")
    folder.expected_file.write_text(json.dumps(lists))
    assert build(workspace, repo)["calc-1"].is_valid
    edited, status = current(workspace)
    assert (status, edited.fail_to_pass) == (Status.PENDING, ("tests.test_add.T.test_add",))
    assert edited.task_digest != mined.task_digest

    approve_pending(workspace)
    assert "earlier" in build(workspace, repo, memory_mb=999)["calc-1"].detail
    assert current(workspace) == (edited, Status.APPROVED)
    assert folder.instruction.read_text() == "Adding subtracts.\n"
    assert trial(workspace, "oracle").task_digest == edited.task_digest

    shutil.copytree(workspace.task_folder(mined.ref), folder.path, dirs_exist_ok=True)
    build(workspace, repo)
    assert (current(workspace)[0].ref, current(workspace)[1]) == (mined.ref, Status.APPROVED)


@pytest.mark.slow
def test_rewording_an_instruction_starts_no_sandbox_and_keeps_the_gates_of_every_sandbox(workspace, repo):
    repo.commit("Fix add (#1)", FIX)
    build(workspace, repo)
    (mined, _), folder = current(workspace), TaskFolder(workspace.dataset / "calc-1")
    (validation,) = Catalog.of(workspace).validations_of(mined.ref)
    store.write(workspace, validation.model_copy(update={"sandbox": SandboxKind.DOCKER}))

    def reworded(text):
        folder.instruction.write_text(text)
        with mock.patch("ownbench.tasks.sandbox.environment.new_sandbox", side_effect=AssertionError):
            return build(workspace, repo)["calc-1"]

    assert "instruction.md is empty" in reworded(" ").detail
    for text, keeps_the_fix_back in [("Write `return a + b` in add.\n", False), ("Adding subtracts.\n", True)]:
        assert reworded(text).is_valid
        version, status = current(workspace)
        assert (status, version.fail_to_pass) == (Status.PENDING, mined.fail_to_pass)
        assert TaskFolder(workspace.task_folder(version.ref)).instruction.read_text() == text
        assert [found.gates for found in Catalog.of(workspace).validations_of(version.ref)] == [validation.gates] * 2
        assert [probe.probe for probe in version.probes] == [probe.probe for probe in mined.probes]
        assert {probe.probe: probe.passed for probe in version.probes}["keeps_the_fix_back"] is keeps_the_fix_back
    assert "earlier" in build(workspace, repo)["calc-1"].detail


@pytest.mark.slow
def test_an_edit_that_fails_stays_until_it_is_mended_or_removed(workspace, repo):
    repo.commit("Fix add (#1)", FIX)
    build(workspace, repo)
    (mined, _), folder = current(workspace), TaskFolder(workspace.dataset / "calc-1")

    replace_in(folder.config, "[agent]", "[agent")
    assert "task.toml is not valid TOML" in build(workspace, repo)["calc-1"].detail
    assert current(workspace) == (mined, Status.PENDING)

    replace_in(folder.config, "[agent", "[agent]")
    replace_in(folder.reference, "a + b", "a * b")
    assert "failed passes_after" in build(workspace, repo)["calc-1"].detail
    assert "earlier" in build(workspace, repo)["calc-1"].detail
    assert current(workspace)[1] is Status.INVALID
    assert "a * b" in folder.reference.read_text()

    shutil.rmtree(folder.path)
    assert build(workspace, repo)["calc-1"].is_valid
    assert current(workspace)[0].ref == mined.ref
    assert "a + b" in folder.reference.read_text()


@pytest.mark.slow
@pytest.mark.long
def test_an_edited_task_is_validated_in_a_second_sandbox_as_it_is(workspace, repo, docker):
    repo.commit("Fix add (#1)", FIX)
    build(workspace, repo)
    (workspace.dataset / "calc-1" / "instruction.md").write_text("Adding subtracts.\n")
    build(workspace, repo)
    edited, _ = current(workspace)
    build(workspace, repo, docker)
    assert current(workspace)[0] == edited
    assert Catalog.of(workspace).valid_in(edited.ref) == list(SandboxKind)


@pytest.mark.slow
def test_a_decided_task_takes_new_settings_only_when_asked(workspace, repo):
    repo.commit("Fix add (#1)", FIX)
    build(workspace, repo)
    approve_pending(workspace)
    approved = current(workspace)
    assert "--retry" in build(workspace, repo, agent_seconds=99)["calc-1"].detail
    assert current(workspace) == approved
    build(workspace, repo, retry_failures=True, agent_seconds=99)
    assert current(workspace)[1] is Status.PENDING
    assert "timeout_sec = 99" in (workspace.dataset / "calc-1/task.toml").read_text()


def test_a_file_that_the_gates_cannot_use_is_named(workspace, repo, tmp_path):
    repo.commit("Fix add (#1)", FIX)
    sound = draft(workspace, repo, tmp_path / "sound").folder
    earlier = ExpectedTests(stages=[RunnerCall(project=".", name="all", arguments=(), seconds=9, fail_to_pass=["a"])])
    write_json(sound.expected_file, earlier)
    for name, change, cause in [
        ("instruction.md", lambda text: b" \n", "instruction.md is empty"),
        ("instruction.md", lambda text: text.decode().encode("utf-16"), "not UTF-8"),
        ("solution/reference.patch", None, "reference.patch is missing"),
        ("solution/reference.patch", lambda text: text + sound.hidden_tests.read_bytes(), "only hidden.patch may"),
        ("environment/project/tree.tar", lambda text: b"text", "not a tar file"),
        ("task.toml", lambda text: text.replace(b'"separate"', b'"shared"'), "keeps the agent from the tests"),
        ("tests/plan.json", lambda text: text.replace(b"ignored_tests", b"ignore_tests"), "at `ignore_tests`"),
        ("tests/expected.json", lambda text: text.replace(b'"a"', b'"a", "b"'), "other than removed tests"),
        ("tests/expected.json", lambda text: text.replace(b"9", b"90"), "other than removed tests"),
    ]:
        shutil.copytree(sound.path, tmp_path / "edited", dirs_exist_ok=True)
        path = tmp_path / "edited" / name
        path.write_bytes(change(path.read_bytes())) if change else path.unlink()
        with pytest.raises(BadEditError, match=cause):
            ready_for_gates(TaskFolder(tmp_path / "edited"), earlier)
