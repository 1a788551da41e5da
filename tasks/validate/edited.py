"""Checks the files of a task that a person has edited, before the gates rely on them."""

import filecmp
import subprocess
import tarfile
import tomllib
from collections.abc import Callable
from pathlib import Path

from harbor.models.task.config import TaskConfig, VerifierEnvironmentMode
from pydantic import ValidationError

from ownbench.tasks.code.changed_files import changed_files
from ownbench.tasks.task_folder import ExpectedTests, TaskFolder, VerifierPlan, write_json

SCRIPTS = ("environment/Dockerfile", "environment/dependencies/install.sh", "solution/solve.sh", "tests/test.sh")


class BadEditError(Exception):
    """Says what is wrong with an edited task, as a clause that names the file, such as "instruction.md is empty"."""


def is_rewording(task: TaskFolder, earlier: TaskFolder) -> bool:
    """Says whether two folders hold the same files, apart from the instruction."""
    names, earlier_names = (
        {path.relative_to(it.path) for path in it.path.rglob("*") if path.is_file() and path != it.instruction}
        for it in (task, earlier)
    )
    return names == earlier_names and all(
        filecmp.cmp(task.path / name, earlier.path / name, shallow=False) for name in names
    )


def check_instruction(task: TaskFolder) -> None:
    """Checks that an edited task's instruction is text, and is not empty."""
    if not _read(task, task.instruction, str.strip):
        raise BadEditError("instruction.md is empty")


def ready_for_gates(task: TaskFolder, earlier: ExpectedTests | None) -> None:
    """Checks an edited task's files, and removes its expected.json so that the gates can write a new one.

    Tests that the edit removed from the `earlier` lists are added to `ignored_tests`, so they stay out.
    """
    for path in (task.reference, task.hidden_tests, task.tree, *(task.path / name for name in SCRIPTS)):
        if not path.is_file():
            raise BadEditError(f"{path.relative_to(task.path)} is missing")
    if not tarfile.is_tarfile(task.tree):
        raise BadEditError(f"{task.tree.relative_to(task.path)} is not a tar file")
    try:
        changed_files(task)
    except subprocess.CalledProcessError as error:
        said = " ".join(error.stderr.decode(errors="replace").split())[:200]
        raise BadEditError(
            f"reference.patch and then hidden.patch do not apply to the base tree ({said}); "
            "only hidden.patch may change tests"
        ) from error
    for script in task.path.rglob("*.sh"):
        script.write_bytes(script.read_bytes().replace(b"\r\n", b"\n"))
    check_instruction(task)
    config = _read(task, task.config, TaskConfig.model_validate_toml)
    if config.verifier.environment_mode is not VerifierEnvironmentMode.SEPARATE:
        raise BadEditError('task.toml lacks `environment_mode = "separate"`, which keeps the agent from the tests')
    plan = _read(task, task.plan_file, VerifierPlan.model_validate_json)
    if task.expected_file.exists():
        edited = _read(task, task.expected_file, ExpectedTests.model_validate_json)
        if removed := _removed_tests(earlier, edited) if earlier else set():
            ignored = tuple(sorted(removed.union(plan.ignored_tests)))
            write_json(task.plan_file, plan.model_copy(update={"ignored_tests": ignored}))
        task.expected_file.unlink()


def _read[T](task: TaskFolder, path: Path, parse: Callable[[str], T]) -> T:
    """Parses a file, and saves it again without the byte-order mark and the CRLF line ends that some editors add."""
    name = path.relative_to(task.path)
    try:
        text = path.read_text(encoding="utf-8-sig")
        path.write_text(text, encoding="utf-8", newline="")
        return parse(text)
    except FileNotFoundError as error:
        raise BadEditError(f"{name} is missing") from error
    except UnicodeDecodeError as error:
        raise BadEditError(f"{name} is not UTF-8 text") from error
    except tomllib.TOMLDecodeError as error:
        raise BadEditError(f"{name} is not valid TOML ({error})") from error
    except ValidationError as error:
        problem = error.errors()[0]
        place = f" at `{'.'.join(map(str, problem['loc']))}`" if problem["loc"] else ""
        raise BadEditError(f"{name} is not valid{place} ({problem['msg']})") from error


def _removed_tests(earlier: ExpectedTests, edited: ExpectedTests) -> set[str]:
    added = (set(edited.fail_to_pass) - set(earlier.fail_to_pass)) | (
        set(edited.pass_to_pass) - set(earlier.pass_to_pass)
    )
    if added or not _calls(edited) <= _calls(earlier):
        raise BadEditError(
            "tests/expected.json has a change other than removed tests, and the gates write that file "
            "(tests/plan.json says how the tests run, and tests/hidden.patch holds them)"
        )
    return {*earlier.fail_to_pass, *earlier.pass_to_pass} - {*edited.fail_to_pass, *edited.pass_to_pass}


def _calls(expected: ExpectedTests) -> set[object]:
    return {call.model_copy(update={"fail_to_pass": (), "pass_to_pass": ()}) for call in expected.stages}
