from dataclasses import replace

import pytest
import yaml

from ownbench.schemas.settings import ProjectSettings
from ownbench.tasks.build.ci_choice import CiChooser
from ownbench.tasks.build.projects import detect_projects
from ownbench.tasks.repo.mirror import RepoMirror
from support.repos import BASE, FIX, Repo, workflow
from support.stages import newest_change

TEST = "python -m unittest"
JOBS = {
    "plain": {"steps": [{"run": TEST}], "env": {"DB": "sqlite"}},
    "postgres": {"steps": [{"run": TEST}], "services": {"db": {"image": "postgres:16"}}},
    "both": {"steps": [{"run": TEST}], "services": {"db": {"image": "postgres:16"}, "cache": {"image": "redis"}}},
}


@pytest.fixture
def chooser(workspace, tmp_path):
    def make(base, change=FIX, can_run=lambda _: True, **settings):
        repo = Repo(tmp_path / "calc", BASE | base)
        repo.commit("Fix add (#1)", change)
        found = replace(newest_change(workspace, repo), projects=(ProjectSettings(**settings),))
        return CiChooser(RepoMirror.fetch(workspace, str(repo.path)), found, can_run)

    return make


def name_of(choice):
    return choice["."].source.split()[-1] if choice else None


def recipe_of(chooser):
    return detect_projects(chooser.repository, replace(chooser.change, ci_jobs=chooser.first()))[0].recipe


def test_the_simplest_job_comes_first_and_one_with_services_is_the_alternative(chooser):
    choices = chooser(workflow(**JOBS))
    assert name_of(choices.first()) == "plain"
    assert [name_of(choice) for choice in choices.alternatives(only_if_mentioned=False)] == ["postgres"]
    assert choices.alternatives(only_if_mentioned=True) == []


def test_hidden_tests_that_use_a_service_get_the_job_that_has_it(chooser):
    tests = {"tests/test_add.py": FIX["tests/test_add.py"] + "URL = 'redis://localhost'\n"}
    assert name_of(chooser(workflow(**JOBS), FIX | tests).first()) == "both"


@pytest.mark.parametrize(
    ("options", "job"),
    [
        ({"ci": False}, None),
        ({"ci": "postgres"}, "postgres"),
        ({"ci": "postgres", "services": ["service postgresql start"]}, None),
        ({"ci": "postgres", "can_run": lambda _: False}, None),
        ({"ci": "absent"}, "plain"),
    ],
)
def test_the_settings_and_the_sandbox_limit_the_choice(chooser, options, job):
    assert name_of(chooser(workflow(**JOBS), **options).first()) == job


def test_a_step_that_the_change_itself_adds_to_ci_is_not_asked_of_a_solution(chooser):
    def steps(*scripts):
        return workflow(test={"steps": [*({"run": f"python {it}"} for it in scripts), {"run": TEST}]})

    choices = chooser(
        steps("generate.py") | {"generate.py": ""}, FIX | steps("generate.py", "seed.py") | {"seed.py": ""}
    )
    assert choices.first()["."].setup == ("python generate.py",)


def test_the_settings_add_to_the_detected_recipe_and_override_the_variables_of_ci(chooser):
    job = {"env": {"A": "ci", "B": "ci"}, "steps": [{"run": "sudo apt-get install -y libpq-dev"}, {"run": TEST}]}
    recipe = recipe_of(chooser(workflow(test=job), env={"B": "own"}, packages=["jq"], extra_setup=["make assets"]))
    assert (recipe.env, recipe.optional_packages, recipe.packages) == ({"A": "ci", "B": "own"}, ("libpq-dev",), ("jq",))
    assert (len(recipe.setup), recipe.setup[-1], recipe.rebuild) == (2, "make assets", ("make assets",))


def test_pytest_takes_the_options_that_configure_it_and_none_that_select_tests(chooser):
    command = "pytest -x -n auto -m 'not slow' -k fast --ignore=tests/big --import-mode importlib -c ci.ini --runslow"
    files = {"ci.ini": "[pytest]\n", "conftest.py": "def pytest_addoption(parser): parser.addoption('--runslow')\n"}
    test = recipe_of(chooser(workflow(test={"steps": [{"run": command}]}) | files)).test
    assert test.endswith("-p no:randomly --import-mode=importlib -cci.ini --runslow --junitxml={report} {files}")


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("python manage.py test --parallel 4 --settings site.ci", 'run_django.py" {report} --settings=site.ci {files}'),
        ("pytest", "-m pytest"),
    ],
)
def test_a_django_project_runs_under_the_runner_that_its_ci_uses(chooser, command, expected):
    files = {"manage.py": "import django\n", "requirements.txt": "Django\npytest\n"}
    assert expected in recipe_of(chooser(workflow(test={"steps": [{"run": command}]}) | files)).test


def test_go_takes_the_build_tags_of_gitlab_ci(chooser):
    module = {"go.mod": "module calc\n", "a.go": "package a\n", "a_test.go": "package a\n", "b_test.go": "package a\n"}
    gitlab = {".gitlab-ci.yml": yaml.safe_dump({"test": {"script": ["go test -race -tags 'db fts5' ./..."]}})}
    change = {"a.go": "package a\n\nvar A = 1\n", "a_test.go": "package a\n\nfunc TestA() {}\n"}
    assert "-tags=db,fts5" in recipe_of(chooser(module | gitlab, change)).activate
