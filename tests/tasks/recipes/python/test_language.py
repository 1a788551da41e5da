"""Detects the recipes of Python projects, without installing anything."""

from datetime import UTC, datetime

import pytest

from ownbench.schemas.errors import OwnbenchError
from ownbench.schemas.settings import ProjectSettings
from ownbench.tasks.recipes.languages import recipe_at
from ownbench.tasks.repo.mirror import RepoMirror
from support.repos import BASE, Repo

PROJECT = '[project]\nname = "calc"\nversion = "1"\n'
ONE_PYTHON = """jobs:
  lint: {steps: [{uses: actions/setup-python@v5, with: {python-version: "3.11"}}, {run: ruff check tests}]}
  test: {steps: [{uses: actions/setup-python@v5, with: {python-version: 3.10}}, {run: bash scripts/tests-start.sh}]}
"""


@pytest.fixture
def detect(workspace, tmp_path):
    def recipe(files, *, year=2024, **settings):
        repo = Repo(tmp_path / "calc", files={})
        repo.clock = datetime(year, 6, 1, tzinfo=UTC)
        head = repo.commit("Start", BASE | files)
        return recipe_at(RepoMirror.fetch(workspace, str(repo.path)), head, ProjectSettings(**settings))

    return recipe


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": '[dependency-groups]\nb = ["six>=1,<2"]\ntests = [{include-group = "b"}]\ndev = ["x"]'},
        {"pyproject.toml": '[dependency-groups]\ndev = ["six>=1,<2", "mypy", "sphinx-tabs"]'},
        {"pyproject.toml": PROJECT + 'optional-dependencies.test = ["six>=1,<2"]'},
        {
            "pyproject.toml": PROJECT
            + 'optional-dependencies = {test = ["calc[all]"], all = ["six>=1,<2", "calc[test]"]}'
        },
        {"pyproject.toml": PROJECT + 'dependencies = ["six>=1,<2"]'},
        {"pyproject.toml": '[tool.poetry.group.dev.dependencies]\nsix = "^1"\nmine = {path = "../mine"}'},
        {"pyproject.toml": '[tool.poetry.dependencies]\npython = "^3.9"\nsix = {version = "^1"}'},
        {"pyproject.toml": '[tool.hatch.envs.default]\ndependencies = ["six>=1,<2"]'},
        {"hatch.toml": '[envs.hatch-test]\nextra-dependencies = ["six>=1,<2"]'},
        {"pyproject.toml": '[tool.uv]\ndev-dependencies = ["six>=1,<2"]'},
        {"pyproject.toml": '[tool.tox.env_run_base]\ndeps = ["six>=1,<2"]'},
        {"tox.ini": "[testenv]\ndeps =\n  py27: mock\n  -r{toxinidir}/pins.txt", "pins.txt": "six>=1,<2"},
        {"setup.cfg": "[options.extras_require]\ntesting =\n  six>=1,<2"},
        {"requirements-dev.txt": "\ufeff# tools\r\n-e .\r\n--pre\r\nsix>=1,<2  # why\r\n"},
        {"requirements/test.txt": "-r base.txt", "requirements/base.txt": "-r test.txt\nsix>=1,<2 \\\n --hash=a:b"},
    ],
    ids=str,
)
def test_dependencies_are_found_wherever_they_are_declared(detect, files):
    assert detect(files).dependency_files["requirements.txt"] == "six<2,>=1\n"


@pytest.mark.parametrize(
    ("files", "runner"),
    [
        ({}, "unittest"),
        ({"tests/test_plain.py": "def test_a(): pass"}, "pytest"),
        ({"tests/conftest.py": ""}, "pytest"),
        ({"requirements-test.txt": "pytest-cov"}, "pytest"),
    ],
)
def test_the_runner_is_the_one_that_the_tests_need(detect, files, runner):
    assert detect(files).summary.endswith(runner)


@pytest.mark.parametrize(
    ("files", "year", "python"),
    [
        ({"pyproject.toml": PROJECT + 'requires-python = ">=3.8"'}, 2024, "3.12"),
        ({"pyproject.toml": PROJECT + 'requires-python = ">=3.8"'}, 2022, "3.10"),
        ({"pyproject.toml": PROJECT + 'requires-python = ">=3.8,<3.11"'}, 2024, "3.10"),
        ({"pyproject.toml": PROJECT + 'requires-python = ">=3.13"'}, 2024, "3.13"),
        ({"pyproject.toml": '[tool.poetry.dependencies]\npython = "~3.9"'}, 2024, "3.9"),
        (
            {"setup.py": "'Programming Language :: Python :: 3.11', 'Programming Language :: Python :: 3.13'"},
            2024,
            "3.11",
        ),
        ({".python-version": "3.10.4\n"}, 2024, "3.10"),
        ({".github/workflows/ci.yml": ONE_PYTHON}, 2024, "3.10"),
        ({}, 2015, "3.8"),
    ],
)
def test_python_is_the_newest_that_the_project_supported_on_the_day(detect, files, year, python):
    assert detect(files, year=year).image == f"python:{python}-slim-bookworm"


def test_settings_override_what_is_detected(detect):
    recipe = detect({"requirements.txt": "six"}, image="mine:1", setup=["make"], test="go {report}", packages=["less"])
    assert (recipe.image, recipe.setup, recipe.test, recipe.packages) == ("mine:1", ("make",), "go {report}", ("less",))
    assert "six" not in recipe.dependency_files["requirements.txt"]


@pytest.mark.parametrize("manifest", ["[project", "[dependency-groups]\ntest = [{include-group = 'test'}]"])
def test_a_broken_manifest_is_named(detect, manifest):
    with pytest.raises(OwnbenchError, match="malformed"):
        detect({"pyproject.toml": manifest})


def test_an_application_with_more_vendored_scripts_than_code_is_a_python_project(detect):
    vendored = {f"static/vendor/{number}.js": "" for number in range(9)}
    assert detect(vendored | {"package.json": "{}", "requirements.txt": "six"}).language == "python"


@pytest.mark.parametrize(
    ("default", "path", "module"),
    [
        ("", "shop/settings/test.py", "shop.settings.test"),
        ("", "shop/settings_testing.py", "shop.settings_testing"),
        (
            "os.environ.setdefault('DJANGO_SETTINGS_MODULE', 'shop.settings.base')",
            "shop/settings/test.py",
            "shop.settings.base",
        ),
    ],
)
def test_django_uses_the_settings_that_the_project_names_or_else_those_for_tests(detect, default, path, module):
    files = {
        "requirements.txt": "django",
        "manage.py": f"import django\n{default}",
        "shop/settings/base.py": "",
        path: "",
    }
    assert f"export DJANGO_SETTINGS_MODULE={module}\n" in detect(files).activate


@pytest.mark.parametrize(("helper", "runner"), [("class TestBase:", "manage.py test"), ("def test_a(): 1", "pytest")])
def test_a_django_project_keeps_its_own_runner_unless_its_tests_need_pytest(detect, helper, runner):
    files = {"requirements.txt": "django", "manage.py": "import django", "shop/tests.py": helper}
    assert detect(files).summary.endswith(f"tested with {runner}")


def test_a_project_in_another_language_is_not_python_for_having_tests_in_python(detect):
    with pytest.raises(OwnbenchError, match="written in Java"):
        detect({f"src/main/{name}.java": "" for name in "ABCDEFG"} | {"pom.xml": ""})
