"""The services that CI gives a task: Debian's servers, other images, and the steps that prepare them."""

import asyncio
import io
import json
import os
import subprocess
import sys
import tomllib
from dataclasses import replace
from types import SimpleNamespace

import pytest
import yaml
from harbor.environments.base import SandboxBuildFailedError
from harbor.environments.capabilities import EnvironmentCapabilities

from ownbench.schemas.ci import CiJob, Service
from ownbench.schemas.errors import SandboxUnavailableError
from ownbench.schemas.records import SandboxKind
from ownbench.tasks.build.services import plan_services
from ownbench.tasks.build.task import write_task
from ownbench.tasks.repo.mirror import RepoMirror
from ownbench.tasks.sandbox import remote
from ownbench.tasks.sandbox.compose_file import ComposeFile
from ownbench.tasks.sandbox.docker.provider import engine
from ownbench.tasks.sandbox.environment import open_sandbox
from ownbench.tasks.sandbox.provider import EnvironmentBuildError
from ownbench.tasks.task_folder import AGENT_USER, RunnerCall
from ownbench.tasks.validate.sandbox_runner import SandboxRunner, ScriptFailedError
from ownbench.tasks.validate.validate import validate
from support.machine import BIN, IMAGE, missing, wait_for
from support.repos import BASE, FIX, Repo, unit_tests
from support.site import containers
from support.stages import newest_change


def task_with(workspace, repo, path, files=FIX, **job):
    repo.commit("Fix add (#1)", files)
    change = replace(newest_change(workspace, repo), ci_jobs={".": CiJob("test", **job)})
    return write_task(RepoMirror.fetch(workspace, str(repo.path)), change, path / "task", workspace.cache).folder


def planned(*services, **env):
    return plan_services([SimpleNamespace(packages=(), services=services, env=env, prepare=())], 512)


def test_each_published_port_leads_to_its_service():
    plan = planned(Service("db", "postgres", ports={5433: 5432}), Service("s3", "minio/minio", ports={80: 9000}))
    assert (plan.forwards, plan.warnings) == ({80: 9000, 5433: 5432}, ())


def test_two_services_that_need_one_port_are_named_in_a_warning():
    plan = planned(Service("cache", "redis"), Service("search", "solr", ports={6379: 8983}))
    assert (plan.forwards, plan.warnings) == (
        {},
        ("The services Redis and search both need port 6379, and only one can have it.",),
    )


def test_a_sandbox_waits_for_the_ports_that_the_project_uses():
    queue = Service("queue", "rabbitmq", hosts=("queue",), ports={5673: 5672, 15672: 15672})
    urls = ("", "amqp://localhost:5673", "amqp://queue:1234")
    assert [planned(queue, URL=url).sidecars["queue"].expose for url in urls] == [(5672, 15672), (5672,), (1234,)]


def test_names_that_compose_or_the_hosts_file_would_misread_are_not_used():
    plan = planned(Service("main", "a", hosts=("a b", "localhost", "ok_1")), Service("My; $name", "b"))
    assert (list(plan.sidecars), plan.hosts) == (["main-2", "my-name"], ("ok_1",))


def test_the_compose_file_takes_nothing_from_the_machine_and_is_read_as_it_was_written(tmp_path):
    plan = planned(Service("s", "a", hosts=("s",), ports={1: 1}, env={"KEY": "$KEY$$"}, command=("echo", "${HOME}")))
    (tmp_path / "docker-compose.yaml").write_text(text := ComposeFile(plan.sidecars, plan.hosts).text())
    written = yaml.safe_load(text)["services"]["s"]
    assert (written["environment"], written["command"]) == ({"KEY": "$$KEY$$$$"}, ["echo", "$${HOME}"])
    assert ComposeFile.of(tmp_path) == ComposeFile(plan.sidecars, ["s"])


@pytest.mark.parametrize(
    "text", ["[", "", "services: {a: 1}", "services: {a: {image: a, ports: [1]}}", "services: {main: {volumes: []}}"]
)
def test_an_edit_that_uses_more_of_compose_is_refused(tmp_path, text):
    (tmp_path / "docker-compose.yaml").write_text(text)
    with pytest.raises(EnvironmentBuildError, match="not in the form that ownbench runs"):
        ComposeFile.of(tmp_path)


def test_a_remote_sandbox_with_no_compose_refuses_a_task_with_a_sidecar(workspace, repo, tmp_path):
    def sandbox(**abilities):
        return SimpleNamespace(environment_name="calc-1", capabilities=EnvironmentCapabilities(**abilities))

    task = task_with(workspace, repo, tmp_path, services=(Service("s3", "minio/minio"),))
    remote.require_compose("modal", sandbox(docker_compose=True), task)
    with pytest.raises(SandboxUnavailableError, match="calc-1 runs services beside its sandbox"):
        remote.require_compose("e2b", sandbox(), task)


def test_optional_packages_come_after_the_layers_that_tasks_share(workspace, repo, tmp_path):
    packages = ("jq=1.6-2ubuntu1", "git-", "$(id)", "-f", "./a.deb")
    task = task_with(workspace, repo, tmp_path, packages=packages, services=(Service("db", "pgvector/pgvector"),))
    _, shared, own = (task.environment / "Dockerfile").read_text().partition("pip install")
    assert shared
    assert "optional-packages.sh jq postgresql-PGVERSION-pgvector\n" in own


def test_only_the_agents_sandbox_is_prepared_by_the_tasks_scripts(workspace, repo, tmp_path):
    task = task_with(workspace, repo, tmp_path, services=(Service("db", "postgres"),), prepare=("migrate",))
    check = tomllib.loads(task.config.read_text())["environment"]["healthcheck"]
    assert check["command"].endswith("services.sh prepare")
    assert "prepare" not in (task.tests / "test.sh").read_text()


@pytest.mark.slow
def test_the_local_sandbox_refuses_services(workspace, repo, tmp_path):
    task = task_with(workspace, repo, tmp_path, services=(Service("db", "postgres"), Service("s3", "minio/minio")))
    with pytest.raises(ScriptFailedError, match=r"cannot start PostgreSQL and s3.*--sandbox docker"):
        asyncio.run(SandboxRunner(workspace, SandboxKind.LOCAL, task, tmp_path).solution())


@pytest.mark.slow
def test_what_the_preparing_steps_leave_is_not_the_agents_work(workspace, repo, tmp_path):
    async def look(runner):
        async with runner.agents_sandbox() as sandbox:
            return await runner.run(sandbox, "cat made /logs/agent/prepare.log"), await runner.collect(sandbox)

    steps = ("bash not-yet.sh", "echo migrated >made", "echo '# generated' >>calc.py")
    task = task_with(workspace, repo, tmp_path, prepare=steps)
    said, patch = asyncio.run(look(SandboxRunner(workspace, SandboxKind.LOCAL, task, tmp_path)))
    assert said.startswith("migrated\nThis step ended with status 127, and is passed over: ( bash not-yet.sh )\n")
    assert patch == b""


@pytest.fixture
def web_server(workspace, docker):
    """A service that serves its own `GREETING`, from an image that runs as an ordinary user."""
    image = f"ownbench-{workspace.id}:web"
    dockerfile = f'FROM {IMAGE}\nUSER 1000\nWORKDIR /tmp\nEXPOSE 8000\nENTRYPOINT ["sh", "-c"]\n'
    engine().images.build(fileobj=io.BytesIO(dockerfile.encode()), tag=image, rm=True)
    command = 'printf %s "$GREETING" >hello && exec python3 -m http.server 8000'
    return Service("web", image, ("web",), {8001: 8000}, {"GREETING": "it's $HOME"}, (command,))


GREETS = """
import urllib.request
for address in "web:8000", "localhost:8001":
    assert urllib.request.urlopen(f"http://{address}/hello").read() == b"it's $HOME"
assert calc.add(1, 2) == 3
"""
MIGRATION = """set -e
psql "$DATABASE_URL" -c 'CREATE TABLE sums (n int)'
mysql -h mysql -u shop -pwrong shop -e 'CREATE TABLE sums (n int)'
id -un >migrated-by
"""
# It passes only once, in servers where neither it nor the agent has been.
CHECK = """set -ex
[ "$(cat migrated-by)" = agent ]
[ "$(psql "$DATABASE_URL" -qAt -c 'INSERT INTO sums VALUES (1)' -c 'SELECT count(*) FROM sums')" = 1 ]
[ "$(psql -h localhost -p 5433 -U postgres -Atc "SELECT 'a' < 'B'")" = t ]
[ "$(mysql -h 127.0.0.1 -u anyone shop -Ne 'INSERT INTO sums VALUES (1); SELECT count(*) FROM sums')" = 1 ]
mysql -u root -e 'FLUSH PRIVILEGES'
[ "$(mysql -h mysql -u shop "-pit's" -Ne "SELECT hour(convert_tz('2020-01-01', 'UTC', 'Asia/Tokyo'))")" = 9 ]
[ "$(redis-cli -h cache -a secret --no-auth-warning incr sums)" = 1 ]
[ "$(ls /sys/class/net | grep -c '^eth')" = 0 ]
ed --version
"""


@pytest.mark.slow
def test_every_sandbox_has_its_own_fresh_services(workspace, tmp_path, docker, web_server):
    async def work_and_grade(runner):
        async with runner.agents_sandbox() as sandbox:
            await runner.run(sandbox, "bash check.sh && sed -i 's/a - b/a + b/' calc.py", user=AGENT_USER)
            patch = await runner.collect(sandbox)
        call = RunnerCall(project=".", name="tests", arguments=("tests/test_add.py",), seconds=300)
        return patch, await runner.measure(patch, [call])

    mysql = {"MYSQL_DATABASE": "shop", "MYSQL_USER": "shop", "MYSQL_PASSWORD": "it's"}
    test = unit_tests(test_add=f"assert os.system('bash check.sh') == 0{GREETS}")
    task = task_with(
        workspace,
        Repo(tmp_path / "shop", BASE | {"migrate.sh": MIGRATION, "check.sh": CHECK}),
        tmp_path,
        FIX | {"tests/test_add.py": test},
        packages=("ed", "only-in-ubuntu", "python3.8"),
        services=(
            Service("db", "postgres:16", ("db",), {5433: 5432}, {"POSTGRES_DB": "other"}),
            Service("mysql", "mysql:8", ("mysql",), env=mysql),
            Service("cache", "redis:7", ("cache",), command=("redis-server", "--requirepass", "secret")),
            web_server,
        ),
        env={"DATABASE_URL": "postgres://shop:any@db/shop"},
        prepare=("bash migrate.sh",),
    )
    runner = SandboxRunner(workspace, docker, task, tmp_path)
    patch, (report,) = asyncio.run(work_and_grade(runner))
    assert patch.count(b"diff --git") == 1
    assert list((report.statuses or {}).values()) == ["passed"], runner.log
    assert not containers(workspace)


@pytest.mark.slow
def test_a_service_that_ends_at_once_is_named_with_its_output(workspace, repo, tmp_path, docker, web_server):
    async def start():
        async with open_sandbox(workspace, docker, task):
            pass

    broken = replace(web_server, ports={}, command=("echo no licence; exit 1",))
    task = task_with(workspace, repo, tmp_path, services=(broken,))
    with pytest.raises(SandboxBuildFailedError, match=r"The service web .* ended before it answered.*no licence"):
        asyncio.run(start())
    wait_for(lambda: not containers(workspace))


KEEPS_A_SANDBOX = """
import asyncio, pathlib, sys
from ownbench.schemas.records import SandboxKind
from ownbench.tasks.sandbox.environment import open_sandbox
from ownbench.tasks.task_folder import TaskFolder
from ownbench.warehouse.workspace import Workspace

async def main(root, task):
    async with open_sandbox(Workspace(root), SandboxKind.DOCKER, TaskFolder(task)):
        print("started", flush=True)
        await asyncio.sleep(600)

asyncio.run(main(*map(pathlib.Path, sys.argv[1:])))
"""


@pytest.mark.slow
@pytest.mark.long
def test_a_service_is_limited_and_ends_with_a_killed_ownbench(workspace, repo, tmp_path, docker, web_server):
    task = task_with(workspace, repo, tmp_path, services=(replace(web_server, ports={}),))
    command = [sys.executable, "-c", KEEPS_A_SANDBOX, workspace.root, task.path]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"started\n"
            (service,) = engine().containers.list(filters={"ancestor": web_server.image})
            assert service.attrs["HostConfig"]["Memory"] == 4096 * 2**20
            assert service.labels["ownbench.workspace"] == workspace.id
        finally:
            process.kill()
    wait_for(lambda: not containers(workspace))


@pytest.mark.slow
@pytest.mark.long
def test_stock_harbor_runs_a_task_with_a_sidecar_and_its_own_container(workspace, tmp_path, docker, web_server):
    if subprocess.run(["docker", "compose", "version"], capture_output=True).returncode:
        missing("Docker Compose")
    dockerfile = f'FROM {IMAGE}\nCOPY calc.py /app/\nUSER nobody\nENTRYPOINT ["false"]\nHEALTHCHECK CMD false\n'
    repo = Repo(tmp_path / "shop", BASE | {"Dockerfile": dockerfile})
    repo.commit("Fix add (#1)", FIX | {"tests/test_add.py": unit_tests(test_add=GREETS)})
    change = newest_change(workspace, repo)
    projects = (change.projects[0].model_copy(update={"dockerfile": "Dockerfile"}),)
    change = replace(change, projects=projects, ci_jobs={".": CiJob("test", services=(web_server,))})
    task = write_task(RepoMirror.fetch(workspace, str(repo.path)), change, tmp_path / "task", workspace.cache).folder
    assert asyncio.run(validate(workspace, docker, task, probes=False)).failed_gate is None

    command = [BIN / "harbor", "run", "-p", task.path, "-a", "oracle", "-o", tmp_path / "job", "--quiet"]
    env = os.environ | {"HARBOR_TELEMETRY": "off", "LITELLM_LOCAL_MODEL_COST_MAP": "True", "DOCKER_BUILDKIT": "0"}
    subprocess.run(command, env=env, check=True, stdin=subprocess.DEVNULL)
    (result,) = (json.loads(path.read_text()) for path in (tmp_path / "job").glob("*/*/result.json"))
    assert result["reward_valid"], result["exception_info"]
    assert result["verifier_result"]["rewards"]["reward"] == 1
