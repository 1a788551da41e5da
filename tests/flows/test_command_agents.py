"""Untidy `command` agents, in Docker. The tests share one run."""

import pytest

from support.provider import Answer, Provider
from support.site import SOLVE

pytestmark = pytest.mark.slow

HOOK = "printf '#!/bin/sh\\nid -u >/logs/artifacts/ran-as-$(id -u)' >~/hook; chmod +x ~/hook"
# Three times the limit that these tests set, and no more, in case the limit does not hold.
FLOOD = "head -c 450000000 /dev/zero"
SCRIPTS = {
    "right-then-missing": f"{SOLVE}; no-such-linter",
    "wrong-then-missing": "rm calc.py; no-such-linter",
    "never-started": "no-such-agent",
    "noisy": f"{SOLVE}; head -c 30000000 /dev/urandom >dump.bin; yes | head -c 30000000; echo last words",
    "endless": f"{SOLVE}; {FLOOD} >/tmp/endless; sleep 600",
    "endless-solution": f'{SOLVE}; echo \'import os; os.system("{FLOOD}"); os.system("sleep 600")\' >>calc.py',
    "worktree": f"git worktree add -q /tmp/tree; (cd /tmp/tree; {SOLVE}); echo done >NOTES.md; "
    f"{HOOK}; git config core.fsmonitor ~/hook; echo '*.log' >.gitignore; touch a.log",
}


@pytest.fixture(scope="module")
def site(new_site, prefect_url):
    with Provider() as provider:
        site = new_site(provider)
        site.cli.env |= {"PREFECT_API_URL": prefect_url, "OWNBENCH_SANDBOX_DISK_MB": "150"}
        for name, script in SCRIPTS.items():
            site.config(name, command=script)
        site.config("asked-then-missing", "command", "own/asked", command="ask; no-such-linter")
        provider.script("asked", lambda _: Answer(text="OK"))
        site.cli("run", "-k", 1, "--workers", 3)
        yield site


def folder_of(site, trial):
    return site.workspace.run_folder(trial["run_id"]) / trial["trial_id"]


@pytest.mark.parametrize(
    ("name", "outcome"),
    [
        ("right-then-missing", "pass"),
        ("wrong-then-missing", "fail"),
        ("asked-then-missing", "fail"),
        ("never-started", "env_error"),
    ],
)
def test_a_command_that_ends_on_a_missing_program_is_graded_if_it_did_anything(site, name, outcome):
    assert {(trial["outcome"], "status 127" in trial["error"]) for trial in site.trials(name)} == {(outcome, True)}


def test_a_worktree_is_graded_and_no_program_of_the_agents_runs_as_it_is_collected(site):
    (trial,) = site.trials("worktree")
    artifacts = folder_of(site, trial) / "artifacts/logs/artifacts"
    assert (trial["outcome"], trial["error"]) == ("pass", None)
    assert sorted(path.name for path in artifacts.iterdir()) == ["agent.patch", "left-out.txt"]
    assert "NOTES.md\tchanged in the working tree, which was" in (artifacts / "left-out.txt").read_text()


def test_a_huge_file_is_left_out_and_huge_output_is_cut_and_the_trial_says_so(site):
    (trial,) = site.trials("noisy")
    assert trial["outcome"] == "pass"
    assert "dump.bin was left out, as it is over the limit of 20 MB" in trial["error"]
    assert "output.txt was over the limit of 10 MB" in trial["error"]
    assert (folder_of(site, trial) / "agent/output.txt").read_text().endswith("y\nlast words\n")
    assert sum(path.stat().st_size for path in folder_of(site, trial).rglob("*")) < 10_000_000


@pytest.mark.parametrize(("name", "outcome"), [("endless", "pass"), ("endless-solution", "fail")])
def test_an_agent_or_a_solution_that_fills_its_disk_is_stopped_and_graded(site, name, outcome):
    (trial,) = site.trials(name)
    assert (trial["outcome"], "stopped for writing over the limit of 150 MB" in trial["error"]) == (outcome, True)
