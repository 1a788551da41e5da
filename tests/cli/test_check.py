import json
import tomllib

import pytest

from ownbench.schemas.settings import Settings
from support.repos import BASE, Repo, inside, unit_tests, workflow

pytestmark = pytest.mark.slow


def test_check_says_where_each_part_came_from_what_it_skipped_and_how_many_tests_ran(cli, tmp_path):
    env = {"MODE": "test", "API_KEY": "${{ secrets.KEY }}"}
    files = workflow(test={"env": env, "steps": [{"run": "python -m unittest"}]})
    files |= {".github/workflows/broken.yml": "jobs: [", "tests/test_mode.py": unit_tests(test_it="os.environ['MODE']")}
    repo = Repo(tmp_path / "calc", BASE | files)
    printed = cli("check", repo.path, "--sandbox", "local").stdout
    from_ci, skipped = printed.partition("From .github/workflows/test.yml, job test:")[2].split("Skipped:")
    assert "MODE=test" in from_ci
    assert "broken.yml" in skipped
    assert "API_KEY" in skipped
    assert "2 tests ran in" in printed
    assert not list((tmp_path / ".ownbench").glob("records/tasks/*"))


def test_a_failed_check_shows_the_real_error_and_settings_that_can_be_pasted(cli, tmp_path):
    repo = Repo(tmp_path / "calc", BASE | {"calc.py": "import os\nos.environ['SHOP_KEY']\ndef same(a): return a\n"})
    (found,) = json.loads(cli("check", repo.path, "--sandbox", "local", "--json", status=1).stdout)
    assert (found["works"], found["error"]) == (False, "No test passes.")
    assert "KeyError: 'SHOP_KEY'" in found["log"]
    settings = f"[repo.calc]\nsource = {json.dumps(str(repo.path))}\n{found['suggested_settings']}"
    assert Settings.model_validate(tomllib.loads(settings)).repo["calc"].project[0].env.keys() == {"SHOP_KEY"}
    (tmp_path / ".ownbench/ownbench.toml").write_text(settings)
    assert cli.json("check", "--sandbox", "local")[0]["passed"] == 1


def test_a_project_whose_tests_all_belong_to_one_inside_it_is_not_checked(cli, tmp_path):
    api = inside("api", BASE | {"pyproject.toml": "[project]\nname = 'calc'\nversion = '1'\n"})
    files = {"pyproject.toml": "[tool.uv.workspace]\nmembers = ['api']\n", "tool.py": ""} | api
    repo = Repo(tmp_path / "calc", files)
    assert [(it["project"], it["passed"]) for it in cli.json("check", repo.path, "--sandbox", "local")] == [("api", 1)]
