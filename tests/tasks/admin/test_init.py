import re
import tomllib

import pytest

from ownbench.schemas.errors import OwnbenchError
from ownbench.schemas.requests import Selection
from ownbench.schemas.settings import Settings
from ownbench.tasks.admin.init import add_repository
from support.repos import BASE, FIX, Repo, inside
from support.stages import candidates

MANIFEST = {"pyproject.toml": '[project]\nname = "calc"\nversion = "1"\n'}


def test_a_project_is_followed_to_the_folder_that_it_had(workspace, tmp_path):
    repo = Repo(tmp_path / "shop", inside("backend", BASE | MANIFEST) | inside("worker", BASE | MANIFEST))
    repo.commit("Fix add (#1)", inside("backend", FIX | {"testing/cases.json": "[]"}))
    repo.git("mv", "backend", "api")
    repo.commit("Rename")
    assert list(add_repository(workspace, str(repo.path)).recipes) == ["api", "worker"]
    (change,) = candidates(workspace, "shop", Selection(numbers={1})).changes
    assert [project.path for project in change.projects] == ["backend"]
    assert b"cases.json" in change.hidden_tests

    settings = workspace.settings_file
    settings.write_text(settings.read_text().replace("detect_projects = true", ""))
    assert not candidates(workspace, "shop", Selection(numbers={1})).changes


def test_a_template_of_a_project_does_not_refuse_the_repository(workspace, tmp_path):
    template = inside("templates/service", BASE | {"pyproject.toml": "[project]\nname = {{ name }}"})
    repo = Repo(tmp_path / "shop", BASE | MANIFEST | template)
    repo.commit("Fix add (#1)", FIX)
    assert list(add_repository(workspace, str(repo.path)).recipes) == ["."]
    assert len(candidates(workspace, "shop", Selection(limit=1)).changes) == 1


@pytest.mark.parametrize(
    ("manifest", "tool"),
    [
        ("pom.xml", "mvn"),
        ("app/build.gradle.kts", "gradlew"),
        ("build.sbt", "sbt"),
        ("Gemfile", "rspec"),
        ("composer.json", "phpunit"),
        ("Shop.sln", "dotnet"),
        ("mix.exs", "mix test"),
        ("CMakeLists.txt", "ctest"),
        ("meson.build", "meson"),
        ("Package.swift", "swift"),
        ("cpanfile", "prove"),
        ("README", "make test"),
    ],
)
def test_a_language_with_no_recipe_gets_a_template_of_its_own_that_is_valid(workspace, tmp_path, manifest, tool):
    repo = Repo(tmp_path / "shop", {manifest: ""})
    with pytest.raises(OwnbenchError, match="has no recipe"):
        add_repository(workspace, str(repo.path))
    template = workspace.settings_file.read_text().partition("`ownbench check`.")[2]
    (project,) = Settings.model_validate(tomllib.loads(re.sub("(?m)^# ?", "", template))).repo["shop"].project
    assert tool in project.test
