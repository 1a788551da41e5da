"""Work that is cut off at any moment is finished by doing it again."""

import json
import os
import random
import select
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb
import psutil
import pytest

from ownbench.schemas.records import SandboxKind
from ownbench.tasks.curation.decisions import approve_pending
from ownbench.tasks.sandbox.docker.provider import engine, remove_container
from ownbench.warehouse.load import load
from support.machine import CHECKOUT, long_in_docker, wait_for
from support.repos import FIX, FIXED, unit_tests
from support.site import SOLVE, containers
from support.stages import ask, configure

pytestmark = pytest.mark.slow

K = 12


@pytest.fixture
def command(flow_cli, tmp_path):
    """Runs one, kills it after some seconds, and says whether it was still at work then."""
    with (
        (tmp_path / "output.log").open("wb") as log,
        subprocess.Popen(
            [sys.executable, "-P", CHECKOUT / "tests/support/forker.py"],
            cwd=tmp_path,
            env=flow_cli.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            bufsize=0,
        ) as forker,
    ):

        def run(*arguments, kill_after=None):
            forker.stdin.write(json.dumps(list(map(str, arguments))).encode() + b"\n")
            pid = int(forker.stdout.readline())
            if not select.select([forker.stdout], [], [], kill_after)[0]:
                os.kill(pid, signal.SIGKILL)
            status = int(forker.stdout.readline())
            assert status in (0, -signal.SIGKILL), Path(log.name).read_text()[-3000:]
            return status != 0

        yield run


@long_in_docker
def test_after_twenty_kills_each_trial_is_scored_once_and_nothing_is_left(command, workspace, repo, sandbox):
    repo.commit("Fix add (#1)", FIX)
    two = {"calc.py": f"{FIXED}\ntwo = 2\n", "tests/test_two.py": unit_tests(test_two="assert calc.two == 2")}
    repo.commit("Add two (#2)", two)
    configure(workspace, repo)
    load(workspace)
    reader, chance = duckdb.connect(workspace.database, read_only=True), random.Random(7)

    def kill_often(times, longest, *arguments):
        """A command that ends too soon is run again, and killed sooner."""
        for _ in range(times):
            while not command(*arguments, kill_after=chance.uniform(0.1, 1) * longest):
                longest /= 2
        command(*arguments)

    kill_often(8, 6, "build", "--sandbox", sandbox, "--workers", 2)
    assert approve_pending(workspace) == ["calc-1", "calc-2"]
    kill_often(8, 5, "run", "--sandbox", sandbox, "--config", "oracle", "--config", "nop", "-k", K, "--workers", 2)
    kill_often(4, 1.5, "load", "--rebuild")

    results = ask(workspace, "SELECT name, trials, pass_rate, env_errors FROM task_results ORDER BY name")
    assert [tuple(row.values()) for row in results] == [("nop", K, 0, 0)] * 2 + [("oracle", K, 1, 0)] * 2
    assert ask(workspace, "FROM trials WHERE outcome = 'cancelled'")
    assert ask(workspace, "FROM set_aside") == []
    assert reader.sql("SELECT count(*) FROM trials").fetchall() == [(0,)]

    assert not list(Path(tempfile.gettempdir()).glob(f"ownbench-{workspace.id}-*"))
    assert not [*workspace.root.glob("r[eu]*/**/.*.tmp"), *workspace.cache.glob("scratch/*")]
    assert len(list(workspace.root.glob("generations/*.duckdb"))) == 1
    assert not [found for found in psutil.process_iter(["cwd"]) if workspace.id in (found.info["cwd"] or "")]
    assert sandbox is SandboxKind.LOCAL or not containers(workspace)


def test_a_container_that_is_removed_under_a_trial_is_an_environment_error_and_is_tried_again(site):
    site.config("slow", command=f"sleep 4; {SOLVE}")
    with site.cli.start("run", "-k", 1) as run:
        wait_for(lambda: list(site.workspace.root.glob("runs/*/*/agent/command/command.sh")))
        (container,) = containers(site.workspace)
        wait_for(lambda: "sleep 4" in str(engine().api.top(container["Id"])))
        remove_container(container["Id"])
        stderr = run.communicate()[1]
    assert [trial["outcome"] for trial in site.trials("slow")] == ["env_error", "pass"], stderr
    assert not containers(site.workspace)
