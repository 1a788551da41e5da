"""Tests prefect.yaml on a real server with a real worker, as `ownbench serve` starts them."""

import contextlib
import json
import shutil
import signal
import subprocess
import threading
import uuid
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import sync_playwright
from prefect.client.base import PrefectHttpxSyncClient

from ownbench.tasks.sandbox.docker.provider import engine
from support.inbox import Inbox
from support.machine import CHECKOUT, closed_port, missing, wait_for
from support.provider import KEY, KEY_VARIABLE, Answer, Provider
from support.site import PRICES, SOLVE, containers
from support.stages import ask

pytestmark = pytest.mark.slow

ENDED = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")


class Api:
    def __init__(self, port):
        # Prefect's own client, since its server answers 503 for "try again" while SQLite is locked.
        url = f"http://127.0.0.1:{port}/api"
        self.client = PrefectHttpxSyncClient(base_url=url, timeout=60, trust_env=False, raise_on_all_errors=False)

    def __call__(self, path, **body):
        return self.client.request("POST" if body else "GET", path, json=body or None).raise_for_status().json()

    def start(self, flow, job=None, **request):
        deployment = self(f"/deployments/name/ownbench {flow}/{flow}")
        given = {"parameters": {"request": request}, "job_variables": job or {}}
        return self(f"/deployments/{deployment['id']}/create_flow_run", **given)["id"]

    def ending(self, run):
        wait_for(lambda: self(f"/flow_runs/{run}")["state_type"] in ENDED, seconds=300)
        return self(f"/flow_runs/{run}")["state"]

    def of_run(self, kind, run):
        return self(f"/{kind}/filter", **{kind: {"flow_run_id": {"any_": [run]}}})


@contextlib.contextmanager
def serving(site, *options, **env):
    """Runs `ownbench serve` and yields its API. Afterwards, `printed` holds the worker's output."""
    port = closed_port()
    options = ("--port", port, "--cron", "30 4 29 2 *", "--timezone", "Europe/Paris", *options)
    served = SimpleNamespace(site=site, api=Api(port))
    with site.cli.start("serve", *options, PREFECT_WORKER_QUERY_SECONDS="1", **env) as serve:
        try:
            assert f"Prefect is at http://127.0.0.1:{port}" in serve.stdout.readline(), serve.stderr.read()
            yield served
        finally:
            serve.send_signal(signal.SIGTERM)
            served.printed = "".join(serve.communicate())
    assert (serve.returncode, "Traceback" in served.printed) == (0, False), served.printed


@pytest.fixture(scope="module")
def served(new_site):
    with Provider() as provider, Inbox() as inbox:
        site = new_site(provider)
        site.config("solver", "command", "own/m", PRICES, command=f"ask && {SOLVE}")
        site.config("sleeper", command="sleep 600")
        site.set("[nightly]", 'configs = "solver"', "k = 2", 'notify = "custom-webhook/team"')
        provider.script("m", lambda _: Answer(text="OK"))
        with serving(site) as served:
            served.inbox = inbox
            yield served


@pytest.fixture
def image():
    tag = f"ownbench:test-{uuid.uuid4().hex}"
    subprocess.run(["docker", "build", "--quiet", "--tag", tag, CHECKOUT], check=True)
    yield tag
    subprocess.run(["docker", "rmi", tag], check=True)


def test_the_nightly_deployment_runs_to_its_end_and_a_run_can_be_cancelled(served):
    site, api = served.site, served.api
    deployments = {found["name"]: found for found in api("/deployments/filter", limit=10)}
    assert deployments.keys() == {"build", "run", "nightly"}
    (schedule,) = deployments["nightly"]["schedules"]
    assert (schedule["schedule"]["cron"], schedule["schedule"]["timezone"]) == ("30 4 29 2 *", "Europe/Paris")
    with pytest.raises(httpx.HTTPStatusError):
        api.start("nightly", k="many")

    kind = api("/block_types/slug/custom-webhook")["id"]
    (schema,) = api("/block_schemas/filter", block_schemas={"block_type_id": {"any_": [kind]}})
    hook = {"name": "team", "url": f"http://{served.inbox.address}", "json_data": {"text": "{{subject}}"}}
    api("/block_documents/", name="team", block_type_id=kind, block_schema_id=schema["id"], data=hook)

    night = api.start("nightly")
    assert api.ending(night)["type"] == "COMPLETED"
    assert served.inbox.messages == [{"text": "ownbench: No reference runs for solver."}]
    assert [(trial["outcome"], trial["cost_usd"]) for trial in site.trials("solver")] == [("pass", 1)] * 2
    steps = {"calc-1 solver #1", "calc-1 solver #2", "load", "report"}
    wait_for(lambda: steps < {step["name"] for step in api.of_run("task_runs", night)})
    assert any("solver__r2a1" in line["message"] and "pass" in line["message"] for line in api.of_run("logs", night))
    artifacts = {artifact["key"]: artifact["data"] for artifact in api.of_run("artifacts", night)}
    assert artifacts.keys() == {"funnel", "leaderboard", "night"}
    assert json.loads(artifacts["leaderboard"])[0]["accuracy"] == 1
    assert site.workspace.report.is_file()

    run = api.start("run", configs=["sleeper"], k=2, workers=2)
    wait_for(lambda: len(list(site.workspace.root.glob("runs/*/*sleeper*/agent/command/command.sh"))) == 2)
    assert len(containers(site.workspace)) == 2
    api(f"/flow_runs/{run}/set_state", state={"type": "CANCELLING", "name": "Cancelling"})  # as the UI's button does
    assert api.ending(run)["type"] == "CANCELLED"
    wait_for(lambda: not containers(site.workspace), seconds=30)
    wait_for(lambda: [trial["outcome"] for trial in site.trials("sleeper")] == ["cancelled"] * 2, seconds=30)
    assert ask(site.workspace, "FROM set_aside") == []

    found = subprocess.run(["grep", "-rlF", KEY, "--exclude-dir=ui", site.cli.folder], capture_output=True)
    assert (found.returncode, found.stdout) == (1, b"")


# A body with no type needs no preflight, and the browser sends it whatever the server's CORS rules are.
ATTEMPTS = """async api => {
    const body = JSON.stringify({name: "from-another-site"});
    const json = {"content-type": "application/json"};
    for (const options of [{mode: "no-cors", body: new Blob([body])}, {mode: "no-cors", body}, {headers: json, body}])
        await fetch(`${api}flows/`, {method: "POST", ...options}).catch(() => {});
    const socket = new WebSocket(`${api.replace("http", "ws")}events/in`, "prefect");
    return new Promise(done => { socket.onopen = () => done("open"); socket.onerror = () => done("refused"); });
}"""


def test_in_a_browser_another_site_creates_nothing_and_the_ui_shows_its_data(served, tmp_path):
    api = served.api.client.base_url
    program = shutil.which("chromium") or missing("Chromium")
    (tmp_path / "index.html").write_text(f'<a href="http://127.0.0.1:{api.port}/deployments">Prefect</a>')
    other = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=other.serve_forever, daemon=True).start()
    with other, contextlib.ExitStack() as stack:
        stack.callback(other.shutdown)
        # As after DNS rebinding, one name leads to loopback. No other leads anywhere.
        names = "--host-resolver-rules=MAP rebound.invalid 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        chromium = stack.enter_context(sync_playwright()).chromium
        page = chromium.launch(executable_path=program, args=[names, "--no-proxy-server"]).new_page()
        page.set_default_timeout(120_000)

        page.goto(f"http://127.0.0.1:{other.server_port}/")
        assert page.evaluate(ATTEMPTS, str(api)) == "refused"
        page.click("a")
        page.get_by_text("ownbench nightly").first.wait_for()
        assert page.goto(f"http://rebound.invalid:{api.port}/api/health").status == 403
        assert page.evaluate(ATTEMPTS, f"http://rebound.invalid:{api.port}/api/") == "refused"
        assert "from-another-site" not in {flow["name"] for flow in served.api("/flows/filter", limit=100)}

        page.goto(f"http://127.0.0.1:{api.port}/api/health")
        assert page.evaluate(ATTEMPTS, str(api)) == "open"
        assert served.api("/flows/name/from-another-site")


@pytest.mark.long
def test_a_docker_pool_runs_a_flow_in_the_projects_image_with_keys_from_a_file(new_site, image, tmp_path):
    (tmp_path / ".config/ownbench").mkdir(parents=True)
    (tmp_path / ".config/ownbench/keys.env").write_text(f"{KEY_VARIABLE}={KEY}\n")
    with Provider() as provider:
        site = new_site(provider)
        del site.cli.env[KEY_VARIABLE]
        site.config("solver", "command", "own/m", PRICES, command=f"ask && {SOLVE}")
        # The container sees nothing beside the workspace.
        (site.cli.folder / "agent").rename(site.workspace.root / "agent")
        site.workspace.settings_file.write_text(site.workspace.settings_file.read_text().replace("../agent", "agent"))
        provider.script("m", lambda _: Answer(text="OK"))
        with serving(site, "--pool-type", "docker", HOME=str(tmp_path)) as served:
            run = served.api.start("run", {"image": image}, configs=["solver"], k=1)
            assert served.api.ending(run)["type"] == "COMPLETED"
            wait_for(lambda: not engine().api.containers(all=True, filters={"ancestor": image}))
    assert [(trial["outcome"], trial["cost_usd"]) for trial in site.trials("solver")] == [("pass", 1)]
    assert "calc-1 solver #1" in served.printed
    assert "DEBUG" not in served.printed
    assert KEY not in served.printed
