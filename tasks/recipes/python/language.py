"""The recipe for a Python project."""

import re
from dataclasses import replace
from pathlib import Path, PurePosixPath

from ownbench.schemas.settings import ProjectSettings
from ownbench.tasks.paths import is_source, is_test, main_language
from ownbench.tasks.recipes.python.interpreter import allowed_pythons, choose_python
from ownbench.tasks.recipes.python.manifests import Manifests
from ownbench.tasks.recipes.python.pinning import pin
from ownbench.tasks.recipes.python.requirements import locked_versions, requirements_of
from ownbench.tasks.recipes.recipe import Recipe
from ownbench.tasks.snapshot import Snapshot
from ownbench.tasks.templating import render

UV_RELEASE = "0.13.15"
REQUIREMENTS = "requirements.txt"
TEST_FILE = r"(^|/)(test[^/]*|[^/]*_tests?)\.py$"
PYTEST = "python -m pytest -q --tb=short --junitxml={report} {files}"
# Ids start at the project's folder, and neither a file that cannot be imported nor `-x` stops the other tests.
PYTEST_OPTIONS = "--rootdir=. --continue-on-collection-errors --maxfail=0 -p no:randomly"
PYTEST_REPORT_OPTION = r"(?<!\S)(?=--junit-?xml)"
UNITTEST = 'python "$OWNBENCH_ROOT/tests/run_unittest.py" {report} {files}'


class Python:
    name = "python"
    manifests: tuple[str, ...] = ("pyproject.toml", "setup.py", "setup.cfg")
    has_workspaces = False

    def recognises(self, snapshot: Snapshot) -> bool:
        if any(manifest in snapshot.files for manifest in self.manifests):
            return any(path.endswith(".py") for path in snapshot.files)
        holds_projects = any(
            path.endswith(("/pyproject.toml", "/setup.py")) and is_source(path) for path in snapshot.files
        )
        return main_language(snapshot.files) == "Python" and not holds_projects

    def detect(self, base: Snapshot, merged: Snapshot, settings: ProjectSettings) -> Recipe:
        # Dependencies come from the merged commit, so that one which the change adds is there beforehand.
        before, after = Manifests(base), Manifests(merged)
        try:
            python = choose_python(before, after)
            requirements = requirements_of(after) if settings.setup is None else ["pip"]
        except (AttributeError, ExceptionGroup, TypeError, ValueError) as error:
            raise after.broken("the list of dependencies", error) from error
        uses_pytest = "pytest" in (settings.test or "") or _uses_pytest(after, requirements)
        if uses_pytest:
            requirements.append("pytest")
        command = settings.test or (PYTEST if uses_pytest else UNITTEST)
        command, calls_pytest = re.subn(PYTEST_REPORT_OPTION, f"{PYTEST_OPTIONS} ", command)
        has_extensions = any(path.endswith((".c", ".cpp", ".pyx")) and not is_test(path) for path in base.files)
        return Recipe(
            language=self.name,
            summary=f"Python {python}, tested with {'pytest' if uses_pytest else 'unittest'}",
            image=f"python:{python}-slim-bookworm",
            packages=("build-essential",) if has_extensions else (),
            toolchain=f"python3 -m pip install --no-cache-dir uv=={UV_RELEASE}",
            activate=render(__package__, "activate.sh.j2"),
            install=render(__package__, "install.sh.j2", python=python, allowed=allowed_pythons(before, after)),
            setup=(_setup(before, merged),),
            test=command,
            id_style="pytest" if uses_pytest else "dotted",
            test_file_pattern=TEST_FILE,
            skip_argument="--ignore={file}" if calls_pytest or command == UNITTEST else None,
            helpers=(Path(__file__).with_name("run_unittest.py"),) if command == UNITTEST else (),
            dependency_files={REQUIREMENTS: "".join(f"{line}\n" for line in requirements)},
            litter=("__pycache__/", ".pytest_cache/", "*.egg-info/"),
        )

    def freeze(self, recipe: Recipe, base: Snapshot, merged: Snapshot, cache: Path) -> Recipe:
        after = Manifests(merged)
        pins = pin(
            recipe.dependency_files[REQUIREMENTS],
            locked=locked_versions(after),
            python=choose_python(Manifests(base), after),
            day=merged.committed_at,
            project=after.name,
            cache=cache / "uv",
        )
        late = "No versions of its dependencies from the day of the merge would do, so later ones are pinned."
        return replace(recipe, dependency_files={REQUIREMENTS: pins.text}, warnings=() if pins.as_of else (late,))

    def tests_near(self, snapshot: Snapshot, source_paths: list[str]) -> list[str]:
        paths = [PurePosixPath(path) for path in source_paths if path.endswith(".py")]
        modules = sorted({path.parent.name if path.stem == "__init__" else path.stem for path in paths})
        modules = [module for module in modules if re.fullmatch(r"\w+", module)]
        if not modules:
            return []
        names = "|".join(module.strip("_") for module in modules)
        named_after = [path for path in snapshot.files if re.search(rf"test_({names})[_./]|/({names})_test", path)]
        importing = snapshot.files_matching(rf"^(from|import) (.*[ .,])?({'|'.join(modules)})([ .,]|$)")
        return list(dict.fromkeys([*named_after, *importing]))


def _uses_pytest(project: Manifests, requirements: list[str]) -> bool:
    snapshot = project.snapshot
    return (
        any(line.lower().startswith("pytest") for line in requirements)
        or "pytest" in project.packaging_text
        or any(PurePosixPath(path).name in ("conftest.py", "pytest.ini") for path in snapshot.files)
        or any(
            path.endswith(".py") and is_test(path)
            for path in snapshot.files_matching(r"^(import pytest|from pytest|(async )?def test|class Test[^(]*:)")
        )
    )


def _setup(project: Manifests, merged: Snapshot) -> str:
    snapshot = project.snapshot
    from_tags = re.search(r"setuptools[-_]scm|hatch[-_]vcs|dynamic[-_]versioning|\"scm\"", project.packaging_text)
    tagged = re.search(r"\d+(\.\d+)+", snapshot.latest_tag() or "") if from_tags else None
    return render(
        __package__,
        "setup.sh.j2",
        is_package=project.is_package,
        # setup.py would have to be run to learn its extras, so the usual names are asked for.
        extras="[test,tests,testing]" if "extras_require" in snapshot.text("setup.py") else "",
        version=(tagged[0] if tagged else "0.0.0") if from_tags else None,
        merged_at=merged.committed_at.isoformat(),
        declares_build="build-system" in project.pyproject or "setup.py" in snapshot.files,
    ).strip()
