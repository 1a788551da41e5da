"""Reads the Python versions and test dependencies in a project's GitHub Actions and Travis CI files."""

import re
from collections.abc import Iterator
from typing import Any

from ownbench.tasks.recipes.ci.documents import load_yaml
from ownbench.tasks.recipes.ci.github import WORKFLOW
from ownbench.tasks.recipes.ci.limits import UnreadableError
from ownbench.tasks.recipes.manifests import as_list
from ownbench.tasks.recipes.python.manifests import table_in
from ownbench.tasks.recipes.python.requirement_lines import installed_by
from ownbench.tasks.repo.snapshot import Snapshot

_RUNS_TESTS = re.compile(r"\b(py\.?test|unittest|nosetests|runtests|coverage run|(make|\.py) test|tests?[\w-]*\.sh)\b")


def tested_pythons(snapshot: Snapshot) -> set[str]:
    """Returns the Python versions in the CI matrices. A pre-release such as `3.13-dev` does not count."""
    return {
        release
        for job in _jobs(snapshot)
        for key, values in (table_in(job, "strategy", "matrix") or job).items()
        if "py" in key and isinstance(values, list)
        for release in values
        if isinstance(release, str) and re.fullmatch(r"3\.\d+", release)
    }


def set_up_for_tests(snapshot: Snapshot) -> set[str]:
    """Returns the Python versions that a step sets up by number in the jobs that run tests."""
    named = (table_in(step, "with").get("python-version") for job in _test_jobs(snapshot) for step in _steps(job))
    return {found[0] for version in named if (found := re.match(r"3\.\d+", str(version)))}


def installed_for_tests(snapshot: Snapshot) -> list[str]:
    """Returns what pip installs in the first CI job that runs the tests."""
    job = next(_test_jobs(snapshot), {}) if snapshot.folder == "." else {}
    return list(installed_by(_script(job)))


def _test_jobs(snapshot: Snapshot) -> Iterator[dict[str, Any]]:
    return (job for job in _jobs(snapshot) if _RUNS_TESTS.search(re.sub(r".*\binstall\b.*", "", _script(job))))


def _steps(job: dict[str, Any]) -> list[dict[str, Any]]:
    return [step for step in as_list(job.get("steps")) if isinstance(step, dict)]


def _script(job: dict[str, Any]) -> str:
    commands = [*(step.get("run") for step in _steps(job)), *as_list(job.get("install")), *as_list(job.get("script"))]
    return "\n".join(command for command in commands if isinstance(command, str))


def _jobs(snapshot: Snapshot) -> Iterator[dict[str, Any]]:
    """Yields every GitHub Actions job, and then .travis.yml as one job."""
    top = snapshot.inside(".")
    for path in filter(WORKFLOW.fullmatch, top.files):
        yield from (job for job in table_in(_document(top, path), "jobs").values() if isinstance(job, dict))
    yield _document(top, ".travis.yml")


def _document(snapshot: Snapshot, path: str) -> dict[str, Any]:
    try:
        return load_yaml(snapshot.text(path))
    except UnreadableError:
        return {}  # CI cannot have run an invalid file
