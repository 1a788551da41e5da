"""Tests tasks' Dockerfiles and their builds. The quick tests use a loopback server in place of the Docker engine."""

import io
import json
import os
import re
import tarfile
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
from docker import DockerClient
from docker.errors import DockerException

from ownbench.schemas.errors import DiskFullError, SandboxUnavailableError, UsageError
from ownbench.schemas.requests import Selection
from ownbench.tasks.build.task import write_task
from ownbench.tasks.registries.settings import RegistrySettings
from ownbench.tasks.runtime.redaction import HIDDEN
from ownbench.tasks.sandbox import remote
from ownbench.tasks.sandbox.docker.build import NETWORK_VARIABLE, build_image, build_network
from ownbench.tasks.sandbox.docker.build_secrets import MARK
from ownbench.tasks.sandbox.docker.provider import engine
from ownbench.tasks.sandbox.provider import EnvironmentBuildError
from support.machine import IMAGE
from support.network import TOKEN
from support.repos import BASE, FIX, Repo, inside
from support.stages import candidates


class StandInEngine(BaseHTTPRequestHandler):
    """Answers each build with the server's next list of events, or with a server error if none is left."""

    def log_message(self, *_):
        pass

    def do_GET(self):
        self._answer([[{"Name": "host"}, {"Name": "company"}]])

    def do_POST(self):
        query = {name: values[0] for name, values in parse_qs(urlsplit(self.path).query).items()}
        with tarfile.open(fileobj=io.BytesIO(self.rfile.read(int(self.headers["Content-Length"])))) as context:
            dockerfile = context.extractfile(query.get("dockerfile", "Dockerfile")).read().decode()
        self.server.builds.append(query | {"dockerfile": dockerfile})
        if self.server.answers:
            self._answer(self.server.answers.pop(0))
        else:
            self.send_error(500, "broken")

    def _answer(self, documents):
        self.protocol_version = "HTTP/1.1"
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Connection", "close")
        self.end_headers()
        for chunk in (*(json.dumps(document).encode() for document in documents), b""):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))


@pytest.fixture
def stand_in(home, monkeypatch):
    monkeypatch.setenv("DOCKER_CONFIG", str(home))
    monkeypatch.delenv(NETWORK_VARIABLE, raising=False)
    with HTTPServer(("127.0.0.1", 0), StandInEngine) as server:
        server.builds, server.answers = [], []
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        with closing(DockerClient(f"tcp://127.0.0.1:{server.server_port}", version="1.45")) as server.client:
            yield server
        server.shutdown()


@pytest.fixture
def build(stand_in, make_task, tmp_path):
    """Returns a function that builds a task on the stand-in, given the events of each try."""
    task = make_task()

    def build_with(*answers, is_native=False, shared_only=False):
        stand_in.answers += answers
        if is_native:
            (task.environment / "dependencies/online.sh").touch()
        return build_image(stand_in.client, task.environment, "tag", tmp_path / "layers", shared_only=shared_only)

    return build_with


def printed(*lines):
    return [{"stream": f"{line}\n"} for line in lines]


STEP_FAILED = {"error": "The command 'make' returned a non-zero code: 2", "errorDetail": {"code": 2}}
ENGINE_FAILED = {"error": "No such image", "errorDetail": {}}


def test_the_log_has_no_colours_and_no_credentials(build, monkeypatch):
    monkeypatch.setenv("NPM_TOKEN", TOKEN)
    split_token = [{"stream": TOKEN[:8]}, {"stream": TOKEN[8:]}]
    log = build([*printed("\x1b[91mwarning\x1b[0m", "Removing intermediate container 0a1b"), *split_token])
    assert log == f"warning\n{HIDDEN}"


def test_only_the_layers_that_a_build_made_are_recorded_even_if_it_fails(build, tmp_path):
    base = printed("Step 1/4 : FROM base", " ---> aaaaaaaaaaaa")
    cached = printed("Step 2/4 : RUN install", " ---> Using cache", " ---> bbbbbbbbbbbb")
    made = printed("Step 3/4 : RUN setup", " ---> Running in cccccccccccc", " ---> dddddddddddd")
    with pytest.raises(EnvironmentBuildError):
        build([*base, *cached, *made, STEP_FAILED])
    assert (tmp_path / "layers").read_text() == "dddddddddddd\n"


def test_a_failed_step_is_reported_with_its_own_output_and_is_not_tried_again(build, stand_in):
    with pytest.raises(EnvironmentBuildError) as failure:
        build([*printed("no compiler"), STEP_FAILED])
    assert failure.value.summary.endswith("The log ends with: no compiler | Status 2.")
    assert len(stand_in.builds) == 1


def test_a_failure_of_the_engine_is_tried_once_more(build):
    assert build([ENGINE_FAILED], printed("built")) == "built\n"
    with pytest.raises(EnvironmentBuildError, match="No such image"):
        build([ENGINE_FAILED], [ENGINE_FAILED], printed("built"))


def test_a_full_disk_is_not_blamed_on_the_task(build):
    with pytest.raises(DiskFullError, match="Docker's images"):
        build([*printed("write error: No space left on device"), STEP_FAILED])


def test_the_shared_image_is_built_from_the_steps_before_the_project_is_copied(build, stand_in):
    for shared_only in (True, False):
        build(printed("built"), shared_only=shared_only)
    shared = "FROM base\nCOPY dependencies /"
    assert [sent["dockerfile"] for sent in stand_in.builds] == [shared, f"{shared}\nCOPY project /\n"]


def test_an_imported_dockerfile_does_not_receive_the_users_index_settings(build, stand_in):
    for is_native in (False, True):
        build(printed("built"), is_native=is_native)
    assert [MARK in sent.get("buildargs", "") for sent in stand_in.builds] == [False, True]


def test_an_error_from_the_sdk_does_not_quote_the_build_arguments(build):
    with pytest.raises(DockerException, match=r"buildargs=[&:].*broken"):
        build(is_native=True)


@pytest.mark.parametrize(
    ("chosen", "index", "network"),
    [("", "index.example", "default"), ("", "localhost:3141", "host"), ("company", "localhost:3141", "company")],
)
def test_a_build_uses_the_chosen_network_or_else_the_hosts_for_a_local_index(
    stand_in, monkeypatch, chosen, index, network
):
    monkeypatch.setenv(NETWORK_VARIABLE, chosen)
    assert build_network(stand_in.client, RegistrySettings({"PIP_INDEX_URL": f"http://{index}"}, {}, ())) == network


def test_a_network_that_the_engine_lacks_is_refused_with_a_list_of_those_it_has(build, monkeypatch):
    monkeypatch.setenv(NETWORK_VARIABLE, "typo")
    with pytest.raises(UsageError, match="no such network") as refusal:
        build()
    assert refusal.value.fix == "set it to one of company, host"


def written(workspace, tmp_path, *images):
    folders = [f"part-{number}" for number in range(len(images))]
    repo = Repo(tmp_path / "shop", {path: text for name in folders for path, text in inside(name, BASE).items()})
    repo.commit("Fix add (#1)", {path: text for name in folders for path, text in inside(name, FIX).items()})
    projects = (
        f'[[repo.shop.project]]\npath = "{name}"\nimage = "{image}"\nlanguage = "other"\ntest = "check {{report}}"\n'
        for name, image in zip(folders, images, strict=True)
    )
    workspace.settings_file.write_text(f"[repo.shop]\nsource = {json.dumps(str(repo.path))}\n{''.join(projects)}")
    found = candidates(workspace, "shop", Selection(limit=1))
    return write_task(found.repository, found.changes[0], tmp_path / "task", workspace.cache).folder


def stages(task):
    return len(re.findall(r"(?m)^FROM ", (task.environment / "Dockerfile").read_text()))


@pytest.mark.slow
def test_a_task_of_one_image_has_one_stage_and_an_older_one_is_given_one_for_a_remote_sandbox(workspace, tmp_path):
    task = written(workspace, tmp_path, IMAGE)
    assert stages(task) == 1
    dockerfile = task.environment / "Dockerfile"
    dockerfile.write_text(dockerfile.read_text().replace("\nCOPY project", "\nFROM dependencies\nCOPY project"))
    copy = remote.with_network_allowlist(task, tmp_path / "copy", None, installs=False)
    assert (stages(copy), stages(task)) == (1, 2)


@pytest.mark.slow
def test_a_task_of_two_images_has_the_library_that_node_26_needs(workspace, tmp_path):
    task = written(workspace, tmp_path, IMAGE, "node:26-bookworm-slim")
    assert re.search(r"apt-get install .* libatomic1\b", (task.environment / "Dockerfile").read_text())


@pytest.fixture
def environment(tmp_path):
    (tmp_path / "environment").mkdir()
    (tmp_path / "environment/project").write_text(str(tmp_path))
    (tmp_path / "environment/Dockerfile").write_text(f"FROM {IMAGE}\nCOPY project /\n")
    return tmp_path / "environment"


@pytest.mark.slow
@pytest.mark.parametrize(
    "text", ["FROM {}\nRUN date >/{}\n", "FROM {} AS dependencies\nRUN date >/{}\nFROM dependencies\n"]
)
def test_a_task_is_one_layer_on_the_shared_image_in_either_form_of_dockerfile(workspace, docker, environment, text):
    (environment / "Dockerfile").write_text(text.format(IMAGE, workspace.id) + "COPY project /\n")
    shared, own = (f"ownbench-{workspace.id}:{name}" for name in ("dependencies", "task"))
    build_image(engine(), environment, shared, workspace.cache / "layers", shared_only=True)
    build_image(engine(), environment, own, workspace.cache / "layers", shared_only=False)
    shared_layers, own_layers = (engine().images.get(tag).attrs["RootFS"]["Layers"] for tag in (shared, own))
    assert own_layers[:-1] == shared_layers


@pytest.mark.slow
@pytest.mark.parametrize("config", [{"credsStore": "ours"}, {"credHelpers": {"registry.example": "ours"}}])
def test_a_credential_helper_that_is_missing_is_skipped_and_one_that_fails_is_named(
    workspace, docker, environment, tmp_path, monkeypatch, config
):
    def build():
        with closing(engine.__wrapped__()) as client:
            tag = f"ownbench-{workspace.id}:task"
            return build_image(client, environment, tag, workspace.cache / "layers", shared_only=False)

    (tmp_path / "config.json").write_text(json.dumps(config))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    assert "Successfully built" in build()

    (helper := tmp_path / "docker-credential-ours").write_text("#!/bin/sh\necho the keychain is locked; exit 1\n")
    helper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    with pytest.raises(SandboxUnavailableError, match=r"credential helper failed.*the keychain is locked"):
        build()
