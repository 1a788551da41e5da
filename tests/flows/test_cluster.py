"""Trials on a real Dask cluster. The flow has no Docker engine, and the workers have no key."""

import contextlib
import os
import subprocess
import threading

import distributed
import pytest

from ownbench.warehouse.workspace import Workspace
from support.machine import BIN, closed_port, wait_for
from support.provider import KEY, Answer
from support.site import PRICES, SOLVE, containers

pytestmark = pytest.mark.slow


class Dask:
    def __init__(self, folder, stack):
        self.folder, self.stack, self.port = folder, stack, closed_port()
        self.address = f"tcp://127.0.0.1:{self.port}"
        self._start("scheduler", "scheduler", "--port", str(self.port), "--dashboard-address", "127.0.0.1:0")
        self.client = stack.enter_context(distributed.Client(self.address, timeout=60, set_as_default=False))

    def worker(self, name, **env):
        options = ("--nthreads", "2", "--no-nanny", "--dashboard-address", "127.0.0.1:0", "--name", name)
        return self._start(name, "worker", self.address, *options, OWNBENCH_WORKER_CACHE=self.folder / name, **env)

    def home(self, name):
        return Workspace(self.folder / name / "worker-0")

    def leftovers(self):
        return self.client.run_on_scheduler(
            lambda dask_scheduler: [*dask_scheduler.tasks, *dask_scheduler.extensions["queues"].queues]
        )

    def _start(self, name, *arguments, **env):
        log = self.stack.enter_context((self.folder / f"{name}.log").open("ab"))
        command = [BIN / "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
        process = subprocess.Popen(command, cwd=self.folder, env=os.environ | env, stdout=log, stderr=log)
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process


@pytest.fixture
def dask(tmp_path, site):
    with contextlib.ExitStack() as stack:
        cluster = Dask(tmp_path, stack)
        site.set("[dask]", f'address = "{cluster.address}"')
        site.cli.env["DOCKER_HOST"] = f"unix://{tmp_path}/absent.sock"
        yield cluster


def test_limits_hold_across_workers_and_a_killed_one_costs_no_trial(site, dask, docker_workspaces, tmp_path_factory):
    workers = {name: dask.worker(name) for name in ("a", "b")}
    docker_workspaces += map(dask.home, workers)
    site.config("paid", "command", "own/paid", PRICES, command=f"ask && {SOLVE}")
    site.set("[concurrency]", "own = 2")
    both_in_flight, has_killed = threading.Barrier(3), threading.Event()

    def answer(_):
        if len(site.provider.sent_to("paid")) in (2, 3):  # the first call is the config's check
            both_in_flight.wait(120)
            has_killed.wait(120)
        return Answer(text="OK")

    site.provider.script("paid", answer)
    dask.client.wait_for_workers(2)
    with site.cli.start("run", "-k", 4, "--budget", 3.5) as run:
        wait_for(lambda: both_in_flight.n_waiting == 2 or run.poll() is not None)
        at_once = {name: len(containers(dask.home(name))) for name in workers}
        both_in_flight.wait(1)
        workers["a"].kill()
        has_killed.set()
        stderr = run.communicate()[1]
    assert at_once == {"a": 1, "b": 1}, stderr
    assert "a Dask cluster of 4 threads, 4 at a time" in stderr
    assert "the budget is spent" in stderr
    assert 4 <= len(site.provider.sent_to("paid")) <= 5

    (cached,) = dask.home("b").root.glob("records/tasks/*/calc-1")
    arrived_at = cached.stat().st_ctime_ns
    site.cli("run", "--resume", "--budget", 100)
    trials = site.trials("paid")
    assert [(t["repeat"], t["cost_usd"]) for t in trials if t["outcome"] == "pass"] == [(n, 1) for n in (1, 2, 3, 4)]
    (lost,) = (trial for trial in trials if trial["outcome"] == "env_error")
    assert (lost["error"].endswith("it was lost"), lost["cost_usd"]) == (True, 1)
    assert "+    return a + b" in site.cli.json("show", trials[-1]["trial_id"])["patch"]
    assert (cached.stat().st_ctime_ns, cached.parent.name) == (arrived_at, lost["task_digest"])

    site.config("sleeper", command="sleep 600")
    with site.cli.start("run", "--config", "sleeper", "-k", 1) as run:
        wait_for(lambda: containers(dask.home("b")))
        run.kill()
    wait_for(lambda: not list(dask.home("b").root.glob("runs/*/*")), seconds=30)

    assert not [found for name in workers for found in containers(dask.home(name))]
    wait_for(lambda: not dask.leftovers(), seconds=10)
    assert KEY not in str(dask.client.get_events()) + str(dask.client.get_scheduler_logs())
    prefect = tmp_path_factory.getbasetemp().glob("prefect*/prefect/prefect.db*")
    found = subprocess.run(["grep", "-rlF", KEY, site.cli.folder, dask.folder, *prefect], capture_output=True)
    assert (found.returncode, found.stdout) == (1, b"")


def test_a_cluster_whose_workers_have_no_engine_says_so_and_spends_no_try(site, dask, tmp_path):
    dask.worker("unfit", DOCKER_HOST=f"unix://{tmp_path}/absent.sock")
    error = site.cli.error("run", "--config", "oracle", "-k", 1)
    assert "no Dask worker can run a trial" in error
    assert "the Docker engine does not answer" in error
    assert [trial["outcome"] for trial in site.trials("oracle")] == ["cancelled"]
