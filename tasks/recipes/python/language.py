"""Makes the recipe for a Python project."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ownbench.schemas.ci import CiJob
from ownbench.schemas.errors import UnbuildableError
from ownbench.schemas.settings import ProjectSettings
from ownbench.tasks.recipes.manifests import malformed
from ownbench.tasks.recipes.python.freezing import COMPILER, REQUIREMENTS, PythonRecipe, pinned_recipe
from ownbench.tasks.recipes.python.manifests import Manifests
from ownbench.tasks.recipes.python.package_contents import has_build_steps, published_paths
from ownbench.tasks.recipes.python.pinning import Pins
from ownbench.tasks.recipes.python.project import PythonProject
from ownbench.tasks.recipes.python.runner import UNITTEST
from ownbench.tasks.recipes.python.scripts import has_catalogues_to_compile, install_script, setup_script
from ownbench.tasks.recipes.recipe import Recipe, UvRunner
from ownbench.tasks.repo.paths import is_source, is_test, language_of_file, main_language
from ownbench.tasks.repo.snapshot import Snapshot
from ownbench.tasks.runtime.templating import render
from ownbench.tasks.task_folder import AGENT_USER

UV_RELEASE = "0.13.15"
PYTEST_REPORT_OPTION = r"(?<!\S)(?=--junit-?xml)"
CATALOGUES = "compile-catalogues"
REINSTALL = 'python -I "$OWNBENCH_ROOT/tests/run_reinstall.py"'
_INSTALLED = ("build-tools", "venv/bin", "venv/lib/*/site-packages", "venv/lib/*/site-packages/__pycache__")
_HELPERS = {"run_unittest.py": ("run_unittest.py",), "run_django.py": ("run_unittest.py", "run_django.py")}


class Python:
    """Implements `Language` for Python projects, which are installed with uv."""

    name = "python"
    manifests: tuple[str, ...] = ("pyproject.toml", "setup.py", "setup.cfg")
    has_workspaces = False

    def recognises(self, snapshot: Snapshot) -> bool:
        if any(manifest in snapshot.files for manifest in self.manifests):
            return any(path.endswith(".py") for path in snapshot.files)
        holds_projects = any(
            path.endswith(("/pyproject.toml", "/setup.py")) and is_source(path) for path in snapshot.files
        )
        # An application's vendored scripts can outnumber its own code, but they come without tests.
        tests = [language_of_file(path) for path in snapshot.files if is_test(path)]
        vendored = "JavaScript" if tests.count("Python") > tests.count("JavaScript") else None
        own = (path for path in snapshot.files if language_of_file(path) != vendored)
        return main_language(own) == "Python" and not holds_projects

    def detect(self, base: Snapshot, merged: Snapshot, settings: ProjectSettings, job: CiJob) -> Recipe:
        project = PythonProject(Manifests(base), Manifests(merged), settings, job.commands)
        with _reporting_malformed(project):
            return _recipe(project)

    def freeze(self, recipe: Recipe, base: Snapshot, merged: Snapshot, cache: Path, run_uv: UvRunner) -> Recipe:
        assert isinstance(recipe, PythonRecipe)
        with _reporting_malformed(recipe.project):
            return pinned_recipe(recipe, cache / "uv", run_uv)

    def shipped(self, snapshot: Snapshot) -> set[str]:
        with suppress(UnbuildableError, AttributeError, KeyError, TypeError):  # the build reports these errors
            return published_paths(Manifests(snapshot))
        return set()


@contextmanager
def _reporting_malformed(project: PythonProject) -> Iterator[None]:
    """Reports an error in the block as a malformed manifest, since a manifest may hold any type of value anywhere."""
    try:
        yield
    except (AttributeError, ExceptionGroup, KeyError, TypeError, ValueError) as error:
        raise malformed(project.after.snapshot, "the list of dependencies", error) from error


def _recipe(project: PythonProject) -> Recipe:
    settings, runner = project.settings, project.runner
    command = settings.test or runner.command
    command, calls_pytest = re.subn(PYTEST_REPORT_OPTION, lambda _: f"{runner.options} ", command)
    files = {REQUIREMENTS: "".join(f"{line}\n" for line in project.requirements)}
    has_catalogues = has_catalogues_to_compile(project)
    if has_catalogues:
        files[CATALOGUES] = render(__package__, f"{CATALOGUES}.j2")
    has_extensions = any(p.endswith((".c", ".cpp", ".pyx")) and is_source(p) for p in project.before.snapshot.files)
    local = project.local_packages
    helpers = [helper for script, needed in _HELPERS.items() if f"/tests/{script}" in command for helper in needed]
    helpers += ["run_reinstall.py"] * bool(local)
    return PythonRecipe(
        project=project,
        language=Python.name,
        summary=f"Python {project.python}, tested with {'pytest' if project.uses_pytest else runner.name}",
        image=f"python:{project.python}-slim-bookworm",
        packages=(COMPILER,) * has_extensions + ("gettext",) * has_catalogues,
        programs=("msgfmt",) * has_catalogues,
        toolchain=f"python3 -m pip install --no-cache-dir uv=={UV_RELEASE}",
        activate=render(__package__, "activate.sh.j2", variables=runner.variables),
        install=install_script(project),
        setup=(setup_script(project, Pins()),),
        # The solution may edit a gettext catalogue, and patches do not carry its compiled form.
        test=f"{CATALOGUES}; {command}" if has_catalogues else command,
        id_style="pytest" if project.uses_pytest else "dotted",
        test_file_pattern=runner.test_file_pattern,
        skip_argument="--ignore={file}" if calls_pytest or command == UNITTEST else None,
        rebuild=(REINSTALL + " --always" * (has_extensions or any(map(has_build_steps, local))),) if local else (),
        rebuild_tools=render(__package__, "rebuild_tools.sh.j2", agent_user=AGENT_USER) if local else "",
        rebuild_folders=tuple(f"opt/ownbench/installed/*/{folder}" for folder in _INSTALLED) if local else (),
        runs_doctests=runner.runs_doctests or "doctest" in command,
        helpers=tuple(map(Path(__file__).with_name, helpers)),
        dependency_files=files,
        added_dependencies=project.added_dependencies,
        litter=("__pycache__/", ".pytest_cache/", ".hypothesis/", ".coverage", ".eggs/", "*.egg-info/"),
    )
