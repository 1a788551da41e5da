"""Choosing what to build, and handing a build over."""

import subprocess

import httpx
import pytest

from support.machine import BIN
from support.repos import FIX
from support.stages import ask, configure

pytestmark = pytest.mark.slow


def test_a_build_goes_on_until_each_tier_is_full_and_says_what_the_tasks_stand_for(flow_cli, workspace, repo):
    repo.work("Add old (#1)", "old")
    repo.commit("Fix add (#2)", FIX)
    repo.commit("Add more (#3)", {"more.py": "x = 1\n" * 30, "tests/test_more.py": ""})
    repo.commit("Tidy (#4)", {"old.py": "x = 2\n", "tests/test_old.py": "import old  # tidy\n"})
    configure(workspace, repo)
    done = flow_cli("build", "--easy", 1, "--sandbox", "local")
    assert {row["reason"]: row["candidates"] for row in ask(workspace, "FROM funnel")} == {
        "valid task": 1,
        "failed the gate fails_before": 1,
        "was not needed for its tier": 1,
    }
    assert "covers 33% of the 3 pull requests examined (2024-06-01 to 2024-06-01), and 20.0% of all 5" in done.stdout


def test_a_detached_build_runs_on_a_worker_after_the_command_has_ended(flow_cli, prefect_url, workspace, repo):
    repo.commit("Fix add (#1)", FIX)
    configure(workspace, repo)
    handover = flow_cli.json("build", "--detach", "--pool", "detached", "--easy", 1, "--sandbox", "local")
    assert (handover["has_worker"], ask(workspace, "FROM tasks")) == (False, [])
    worker = [BIN / "prefect", "worker", "start", "--pool", "detached", "--run-once"]
    subprocess.run(worker, env=flow_cli.env, cwd=flow_cli.folder, check=True, stdin=subprocess.DEVNULL)
    assert httpx.get(f"{prefect_url}/flow_runs/{handover['flow_run_id']}").json()["state_type"] == "COMPLETED"
    assert ask(workspace, "SELECT task_id, status FROM tasks") == [{"task_id": "calc-1", "status": "pending"}]
