import pytest

from ownbench.tasks.build.repairs import RepairCache
from ownbench.tasks.task_folder import TaskFolder
from support.repos import BASE, FIX, Repo, unit_tests, workflow
from support.stages import build, build_one, graded

pytestmark = pytest.mark.slow

TEST = {"run": "python -m unittest"}


def test_a_task_has_the_variables_and_the_steps_of_ci_and_runs_the_steps_again_on_a_solution(workspace, tmp_path):
    generate = "import calc, pathlib\npathlib.Path('sum.out').write_text(str(calc.add(1, 2)))\n"
    job = {"env": {"SUM": "3"}, "steps": [{"run": "python generate.py"}, TEST]}
    repo = Repo(tmp_path / "calc", BASE | workflow(test=job) | {"generate.py": generate, ".gitignore": "*.out\n"})
    tests = unit_tests(test_add="assert open('sum.out').read() == os.environ['SUM']")
    repo.commit("Fix add (#1)", FIX | {"tests/test_add.py": tests})
    version, validation = build_one(workspace, repo)
    assert validation.failed_gate is None
    assert graded(workspace, version, repo, {"calc.py": BASE["calc.py"].replace("a - b", "b + a")}).outcome == "pass"


def test_a_job_that_breaks_the_tests_gives_way_to_the_detected_recipe(workspace, tmp_path):
    repo = Repo(tmp_path / "calc", BASE | workflow(test={"env": {"USE_CLOUD": "1"}, "steps": [TEST]}))
    tests = unit_tests(test_add="assert calc.add(1, 2) == 3 and 'USE_CLOUD' not in os.environ")
    repo.commit("Fix add (#1)", FIX | {"tests/test_add.py": tests})
    version, validation = build_one(workspace, repo)
    assert validation.failed_gate is None
    assert TaskFolder(workspace.task_folder(version.ref)).plan().ci_jobs == {".": None}


def test_a_candidate_that_failed_with_every_recipe_is_not_built_again(workspace, tmp_path):
    repo = Repo(tmp_path / "calc", BASE | workflow(test={"env": {"A": "1"}, "steps": [TEST]}))
    repo.commit("Fix add (#1)", FIX | {"tests/test_add.py": unit_tests(test_add="assert False")})
    assert not build(workspace, repo)["calc-1"].is_valid
    logs = set(workspace.root.glob("records/gates/*"))
    assert logs
    assert not build(workspace, repo)["calc-1"].is_valid
    assert set(workspace.root.glob("records/gates/*")) == logs


@pytest.mark.long
def test_a_missing_tool_is_installed_and_learned_once_for_the_repository(workspace, repo, docker, tmp_path):
    repo.commit("Fix add (#1)", FIX)
    repo.commit("Add one (#2)", {"one.py": "x = 1\n", "tests/test_one.py": unit_tests(test_one="import one")})
    results = build(workspace, repo, docker, extra_setup=["jq --version"])
    assert [result.is_valid for result in results.values()] == [True, True]
    assert RepairCache(workspace, "calc").read().packages == ("jq",)
    logs = [path.read_text() for path in workspace.root.glob("records/logs/*")]
    assert sum("jq: command not found" in log for log in logs) == 1
