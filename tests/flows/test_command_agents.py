"""Untidy `command` agents, in Docker. The tests share one run."""

import pytest

from support.provider import Answer, Provider
from support.site import SOLVE

pytestmark = pytest.mark.slow

HOOK = "printf '#!/bin/sh\\nid -u >/logs/artifacts/ran-as-$(id -u)' >~/hook; chmod +x ~/hook"
SCRIPTS = {
    "right-then-missing": f"{SOLVE}; no-such-linter",
    "wrong-then-missing": "rm calc.py; no-such-linter",
    "never-started": "no-such-agent",
    "worktree": f"git worktree add -q /tmp/tree; (cd /tmp/tree; {SOLVE}); echo done >NOTES.md; "
    f"{HOOK}; git config core.fsmonitor ~/hook; echo '*.db' >.gitignore; touch a.log; echo '*.log' >>.gitignore",
}


@pytest.fixture(scope="module")
def site(new_site, prefect_url):
    with Provider() as provider:
        site = new_site(provider)
        site.cli.env["PREFECT_API_URL"] = prefect_url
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
