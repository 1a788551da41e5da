"""Works out how a Python project's tests are run: the runner, its plugins, options and environment variables."""

import fnmatch
import re
import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from ownbench.schemas.ci import Runner, RunnerCommand
from ownbench.tasks.recipes.python.interpreter import RELEASED
from ownbench.tasks.recipes.python.manifests import Manifests, table_in
from ownbench.tasks.recipes.python.runner_options import options_for
from ownbench.tasks.recipes.python.tox import Tox
from ownbench.tasks.repo.paths import is_source, is_test

PYTEST = "python -m pytest -q --tb=short --junitxml={report} {files}"
UNITTEST = 'python "$OWNBENCH_ROOT/tests/run_unittest.py" {report} {files}'
DJANGO = 'python "$OWNBENCH_ROOT/tests/run_django.py" {report} {files}'
TEST_FILE = r"(^|/)(test[^/]*|[^/]*_tests?)\.py$"
DJANGO_SETTINGS = "DJANGO_SETTINGS_MODULE"

# pytest refuses an option that no plugin knows.
_PLUGINS = {
    "pytest-cov": r"--cov\b", "pytest-xdist": r"(?<!\S)(-n\s*(auto|logical|\d)|--numprocesses|--dist\b)",
    "pytest-timeout": r"--timeout|^timeout =", "pytest-asyncio": r"asyncio[-_]mode", "pytest-benchmark": "--benchmark",
    "pytest-django": rf"(?i)--ds\b|{DJANGO_SETTINGS}|--reuse-db", "pytest-env": "^env =",
    "pytest-rerunfailures": "--reruns", "pytest-socket": "--disable-socket", "pytest-doctestplus": "--doctest-plus",
    "pytest-randomly": "--randomly",
}  # fmt: skip
_NOT_FOR_TESTS = re.compile(
    r"(COV|PIP_|UV_|VIRTUAL|OWNBENCH|BASH|PYTEST_|LC_|LANG|PYTHON(?!WARNINGS)).*|PATH|HOME|TMP.*"
)
_TEST_SETTINGS = re.compile(r"(?!src/)(\w+/){1,2}settings[/_]test(s|ing)?\.py")
_NAMES_DJANGO_SETTINGS = re.compile(rf"""(?:{DJANGO_SETTINGS}['"\]]*\s*[,=:]\s*['"]?|--(?:settings|ds)[= ])([\w.]+)""")


@dataclass(frozen=True)
class PythonTestRunner:
    """Chooses among pytest, unittest and Django's runner for a project, and builds the test command."""

    project: Manifests
    tox: Tox
    packages: frozenset[str]
    """The names of the packages that the project requires."""
    ci_commands: tuple[RunnerCommand, ...] = ()

    @cached_property
    def _settings(self) -> dict[str, str]:
        """Returns pytest's settings, from the file that pytest itself would read them from."""
        project = self.project
        sections = (("pytest.ini", "pytest"), ("tox.ini", "pytest"), ("setup.cfg", "tool:pytest"))
        tables = [dict(ini[name]) for path, name in sections if name in (ini := project.ini(path))]
        in_pyproject = project.table("tool", "pytest", "ini_options") or project.table("tool", "pytest")
        # pytest takes the first file that has settings for it, in this order.
        first = [table_in(project.toml("pytest.toml"), "pytest"), *tables[: "pytest.ini" in project.snapshot.files]]
        chosen = next(filter(None, [*first, in_pyproject, *tables]), {})
        return {key: " ".join(map(str, v)) if isinstance(v, list) else str(v) for key, v in chosen.items()}

    @cached_property
    def is_pytest(self) -> bool:
        snapshot, in_ci = self.project.snapshot, {command.runner for command in self.ci_commands}
        if Runner.DJANGO in in_ci and Runner.PYTEST not in in_ci and self._manage_py:
            return False
        # In a Django project that never names pytest, a plain class is a mixin for its test cases.
        signs = "^(import|from) pytest|^(async )?def test" + ("" if self._manage_py else "|^class Test[^(]*:")
        return (
            Runner.PYTEST in in_ci
            or any(name.startswith("pytest") for name in self.packages)
            or bool(self._settings or (self._django_settings and not self._manage_py))
            or bool(re.search(r"py\.?test", " ".join([self.project.packaging_text, *self.tox.setting("commands")])))
            or any(PurePosixPath(path).name in ("conftest.py", "pytest.ini") for path in snapshot.files)
            or any(path.endswith(".py") and is_test(path) for path in snapshot.files_matching(signs))
        )

    @property
    def name(self) -> str:
        return "pytest" if self.is_pytest else "manage.py test" if self._manage_py else "unittest"

    @property
    def command(self) -> str:
        if not self.is_pytest:
            return DJANGO.replace("{files}", f"{self._django_options}{{files}}") if self._manage_py else UNITTEST
        # The project's usual runner, such as Django's, finds test files that pytest skips unless they are listed.
        found = () if "python_files" in self._settings else self.project.snapshot.files_matching(r"^class .*TestCase\b")
        names = {PurePosixPath(path).name for path in found if is_test(path) and re.search(TEST_FILE, path)}
        more = sorted(name for name in names if not re.fullmatch(r"test_.*|.*_test\.py", name))
        option = shlex.quote(" ".join(["python_files=test_*.py *_test.py", *more]))
        return PYTEST.replace("-q", f"-q -o {option}") if more else PYTEST

    @property
    def runs_doctests(self) -> bool:
        in_code = self.project.snapshot.files_matching(r"^ *(import|from) .*doctest")
        return "doctest" in str([self._settings, self._pytest_options_in_ci]) or any(map(is_test, in_code))

    @cached_property
    def _manage_py(self) -> str | None:
        """Returns Django's manage.py, which is at the top or in the one folder that holds all the tests."""
        snapshot = self.project.snapshot
        tops = {path.partition("/")[0] for path in snapshot.files if re.search(TEST_FILE, path)}
        nested = [path for top in tops if len(tops) == 1 and is_source(path := f"{top}/manage.py")]
        return next((path for path in ("manage.py", *nested) if "django" in snapshot.text(path)), None)

    @property
    def _django_options(self) -> str:
        options = options_for(Runner.DJANGO, self.ci_commands, self.project.snapshot)
        options += [f"--manage={self._manage_py}"] if self._manage_py != "manage.py" else []
        return "".join(f"{shlex.quote(option)} " for option in options)

    @cached_property
    def plugins(self) -> set[str]:
        """Returns the pytest plugins that the project's settings, ownbench's options or Django's tests require."""
        settings = "\n".join(f"{key} = {value}" for key, value in self._settings.items())
        settings += "".join(f"\n{option}" for option in self._pytest_options_in_ci)
        plugins = {name for name, sign in _PLUGINS.items() if re.search(sign, settings, re.MULTILINE)}
        plugins |= self.packages & {"pytest-benchmark"}
        return plugins | ({"pytest-django"} if self._django_settings else set())

    @property
    def options(self) -> str:
        # Ids start at the project's folder, and neither a file that cannot be imported nor `-x` stops the other tests.
        options = ["--rootdir=.", "--continue-on-collection-errors", "--maxfail=0"]
        if "pytest-randomly" not in self.plugins:
            options.append("-p no:randomly")
        if "pytest-cov" in self.plugins:
            options.append("--no-cov")
        if "pytest-benchmark" in self.plugins:
            options.append("--benchmark-disable")  # each runs once, as a plain test
        # One process: `-n auto` counts the machine's cores, and not the sandbox's share of them.
        if "pytest-xdist" in self.plugins:
            options.append("-n0")
        is_older_than_its_python = self.project.snapshot.committed_at.date() < RELEASED[self.tox.python]
        if is_older_than_its_python and "error" in self._settings.get("filterwarnings", ""):
            options.append("-W default::DeprecationWarning")
        return " ".join([*options, *map(shlex.quote, self._pytest_options_in_ci)])

    @cached_property
    def _pytest_options_in_ci(self) -> list[str]:
        return options_for(Runner.PYTEST, self.ci_commands, self.project.snapshot)

    @property
    def test_file_pattern(self) -> str:
        globs = self._settings.get("python_files", "").split()
        added = [rf"(^|/)(?!conftest\.py|__init__\.py){fnmatch.translate(glob)}" for glob in globs]
        return "|".join([TEST_FILE, *(pattern.replace(".*", "[^/]*").replace(r"\z", r"\Z") for pattern in added)])

    @cached_property
    def variables(self) -> dict[str, str]:
        """Returns the environment variables that tox sets to a literal value, plus DJANGO_SETTINGS_MODULE."""
        lines = (re.fullmatch(r"([A-Za-z_]\w*)\s*=\s*([^{]*)", line) for line in self.tox.setting("setenv", "set_env"))
        plain = {line[1]: line[2] for line in lines if line and not _NOT_FOR_TESTS.fullmatch(line[1])}
        return plain | ({DJANGO_SETTINGS: self._django_settings} if self._django_settings else {})

    @cached_property
    def _django_settings(self) -> str | None:
        """Returns Django's settings module, or None if there is none or the project configures it for pytest."""
        snapshot = self.project.snapshot
        conftests = [snapshot.text(path) for path in ("conftest.py", "tests/conftest.py", "test/conftest.py")]
        is_configured = re.search(
            rf"(?i){DJANGO_SETTINGS}|--ds\b|settings\.configure", str([self._settings, conftests])
        )
        if is_configured or not any(name.startswith("django") for name in self.packages):
            return None
        scripts = (path for path in snapshot.files if re.fullmatch(r"([^/]+/)?(run_?tests|manage)\.py|Makefile", path))
        texts = [*self.tox.setting("setenv", "set_env"), *self.tox.setting("commands")]
        texts += [snapshot.text(path) for path in sorted(scripts, key=lambda path: "test" not in path)]
        named = (match[1] for text in texts for match in _NAMES_DJANGO_SETTINGS.finditer(text))
        usual = ("tests.settings", "tests.test_settings", "test_settings", "test.settings")
        for_tests = (path[:-3].replace("/", ".") for path in snapshot.files if _TEST_SETTINGS.fullmatch(path))
        paths = ((module, module.replace(".", "/")) for module in (*named, *usual, *sorted(for_tests, key=len)))
        return next(
            (name for name, path in paths if snapshot.files.keys() & {f"{path}.py", f"{path}/__init__.py"}), None
        )
