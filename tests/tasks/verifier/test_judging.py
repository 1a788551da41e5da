import json
import tomllib

import pytest

from ownbench.tasks.recipes.build_steps import build_steps
from ownbench.tasks.verifier.judging import missed_tests
from ownbench.tasks.verifier.runner_settings import settings_in, with_settings


def missed(expected, statuses, may_fail=(), agents_own=()):
    stage = {"fail_to_pass": [], "pass_to_pass": expected, "may_fail": may_fail, "counts_other_failures": True}
    return missed_tests(stage, statuses, set(agents_own))


@pytest.mark.parametrize(
    ("old", "new"), [("a.py::t[_base]", "a.py::t[_flat]"), ("a.b/c.TestT/base", "a.b/c.TestT/flat")]
)
def test_a_case_may_have_another_id_if_its_family_runs_and_passes(old, new):
    assert missed([old], {new: "passed"}) == []
    assert missed([old], {new: "failed"}) == [old, new]
    assert (
        missed([old], {new: "skipped"}) == missed([old], {old: "skipped", new: "passed"}) == missed([old], {}) == [old]
    )


def test_a_family_that_the_reference_does_not_wholly_pass_must_keep_its_ids():
    assert missed(["t[a]"], {"t[b]": "passed", "t[c]": "failed"}, may_fail=["t"]) == ["t[a]"]


def test_any_failure_that_the_reference_lacks_counts_unless_it_is_the_agents_own_test():
    statuses = {"t": "passed", "(outside any test)": "failed", "known": "failed", "own": "failed"}
    assert missed(["t"], statuses, may_fail=["known"], agents_own=["own"]) == ["(outside any test)"]


def test_only_the_runners_part_of_a_manifest_is_replaced():
    own = '[project]\nname = "a"\n[tool.pytest.ini_options]\naddopts = [\n  ["x"],\n]\n[tool.ruff]\nfix = true\n'
    wanted = settings_in("pyproject.toml", "[tool.pytest.ini_options]\nmarkers = ['slow']\n[[tool.a]]\n")
    assert tomllib.loads(with_settings("pyproject.toml", own, wanted)) == {
        "project": {"name": "a"},
        "tool": {"ruff": {"fix": True}, "pytest": {"ini_options": {"markers": ["slow"]}}},
    }
    package = with_settings("web/package.json", '{"main": "a.js", "jest": {"bail": 1}}', '{"mocha": {}}')
    assert json.loads(package) == {"main": "a.js", "mocha": {}}


def test_set_up_commands_that_only_fetch_are_not_run_again():
    setup = ["npm ci && npm run build", "uv pip install -e .", "yarn", "yarn build", "make 'a && b'", "apt-get update"]
    assert build_steps(setup) == ("npm run build", "yarn build", "make 'a && b'")


@pytest.mark.parametrize("group", ["a.test.js::rules > ", "tests.test_a.T.test_"])
def test_a_generated_test_may_be_replaced_one_for_one(group):
    assert missed([f"{group}a", f"{group}b"], {f"{group}a": "passed", f"{group}c": "passed"}) == []
    assert missed([f"{group}a", f"{group}b"], {f"{group}a": "passed"}) == [f"{group}b"]
