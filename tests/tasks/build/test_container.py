"""A project's own Dockerfile or dev container as the image of its tasks."""

import asyncio
import json
import tarfile
from dataclasses import replace

import pytest

from ownbench.schemas.errors import UnbuildableError, UsageError
from ownbench.schemas.settings import ProjectSettings, read_settings
from ownbench.tasks.build.container.definition import Definition
from ownbench.tasks.build.container.project import with_base_image
from ownbench.tasks.build.container.stages import stages_of
from ownbench.tasks.build.projects import detect_projects
from ownbench.tasks.build.task import write_environment
from ownbench.tasks.repo.mirror import RepoMirror
from ownbench.tasks.sandbox.docker.project_containers import container_sections
from ownbench.tasks.sandbox.docker.provider import engine, remove_images, task_image
from ownbench.tasks.validate.sandbox_runner import SandboxRunner
from support.machine import IMAGE
from support.repos import BASE, CALC, FIX, Repo, inside
from support.stages import draft as pinned_draft
from support.stages import newest_change


def rewritten(dockerfile, **options):
    stages = stages_of(Definition("Dockerfile", dockerfile, **options), "c")
    return [str(instruction) for stage in stages for instruction, _ in stage.steps]


def test_arguments_are_written_in_and_only_the_needed_stages_are_kept():
    dockerfile = """# syntax=docker/dockerfile:1
        ARG RELEASE=3.11 OS
        ARG BASE=python:${RELEASE}-${OS:-slim}
        FROM --platform=$BUILDPLATFORM $BASE as Python
        ARG RELEASE
        ARG USER=me
        FROM node AS unused
        COPY --parents a b
        FROM python AS dev
        COPY --link --from=0 /a \\
          # a comment
          /b
        COPY --from=ghcr.io/uv:1 /uv /bin/
        CMD serve
        FROM dev AS release"""
    assert rewritten(dockerfile, arguments={"RELEASE": "3.12", "USER": '"$you"'}, target="DEV") == [
        "FROM python:3.12-slim AS c-stage-0",
        'ARG RELEASE="3.12"',
        r'ARG USER="\"\$you\""',
        "FROM c-stage-0 AS c-stage-2",
        "COPY --from=c-stage-0 /a           /b",
        "COPY --from=ghcr.io/uv:1 /uv /bin/",
    ]


@pytest.mark.parametrize(
    ("written", "built"),
    [
        ("RUN --mount=type=cache,target=/c --mount=type=secret,id=a --network=none make", ["RUN make"]),
        ("RUN --mount=source=a.lock,target=b.lock make", ['COPY --from=c-context ["a.lock", "b.lock"]', "RUN make"]),
        ("RUN <<EOF\n# one\n\ntwo\nEOF", [r'RUN ["/bin/sh", "-c", "# one\n\ntwo\n"]']),
        ("RUN cat <<-'A' >b\n\t$c\n\tA", [r"""RUN ["/bin/sh", "-c", "cat <<-'A' >b\n$c\nA\n"]"""]),
        ("RUN echo 'a <<b' $((1<<n)) <<<c", ["RUN echo 'a <<b' $((1<<n)) <<<c"]),
        ("add --chown=1:1 --chmod=755 a b", ["COPY --from=c-context --chown=1:1 a b"]),
        ("ADD https://example.invalid/a.tgz /", ["ADD https://example.invalid/a.tgz /"]),
    ],
)
def test_what_only_buildkit_knows_is_replaced(written, built):
    assert rewritten(f"FROM debian\r\n{written}\n")[1:] == built


def test_a_trigger_runs_only_in_the_projects_own_stages():
    assert rewritten("FROM a AS b\nONBUILD RUN one\nFROM b\nONBUILD RUN two")[2:] == ["RUN one"]


@pytest.mark.parametrize(
    ("dockerfile", "problem"),
    [
        ("", "has no FROM"),
        ("RUN make", "before its first FROM"),
        ("FROM", "names no image"),
        ("ARG TAG\nFROM python:$TAG", "Give its arguments defaults"),
        ("FROM a\nRUN --mount=type=secret,id=key,required make", "a task holds no secret"),
        ("FROM a\nCOPY <<EOF /a\nb\nEOF", "only BuildKit"),
        ("FROM a\nCOPY --from=b --chmod=755 c d", "COPY --chmod"),
        ("FROM a\nADD rootfs.tar.gz /", "unpacks an archive"),
        ("FROM a\nRUN <<EOF\nmake", "does not end the here-document"),
        ("FROM a\nCOPY b", "no destination"),
        ("FROM a\n{% if b %}", "unknown instruction"),
    ],
)
def test_a_dockerfile_that_cannot_be_used_is_refused_with_a_fix(dockerfile, problem):
    with pytest.raises(UnbuildableError) as error:
        rewritten(dockerfile)
    assert problem in error.value.detail
    assert error.value.detail.endswith("an `image` in ownbench.toml instead.")


@pytest.mark.parametrize("keys", [("image", "dockerfile"), ("image", "devcontainer"), ("dockerfile", "devcontainer")])
def test_a_project_has_only_one_image(tmp_path, keys):
    lines = ["[repo.a]", "source = 'a'", "[[repo.a.project]]", *(f"{key} = 'a'" for key in keys)]
    (tmp_path / "ownbench.toml").write_text("\n".join(lines))
    with pytest.raises(UsageError, match=f"invalid `{keys[1]}`.*also has `{keys[0]}`"):
        read_settings(tmp_path / "ownbench.toml")


def written(workspace, repo, path, *projects):
    repository = RepoMirror.fetch(workspace, str(repo.path))
    change = replace(newest_change(workspace, repo), projects=tuple(ProjectSettings(**it) for it in projects))
    builds = detect_projects(repository, change)
    return write_environment(repository, change, builds, path), builds


def context_of(draft):
    with tarfile.open(draft.folder.environment / "containers/container-1.tar") as archive:
        return {member.name: (archive.extractfile(member).read().decode(), member.mode) for member in archive}


def test_the_context_is_what_the_base_commit_copies_and_does_not_ignore(workspace, tmp_path):
    files = {
        "docker/Dockerfile": f"FROM {IMAGE}\nCOPY *.py absent* data /app/\nCOPY --chmod=755 docker/start /\nCOPY no* /",
        "docker/start": "start",
        ".dockerignore": "# logs\n**/*.log\n!data/kept.log\n/data/private/\n",
        **inside("data", dict.fromkeys(["a.log", "kept.log", "private/key"], "data")),
    }
    repo = Repo(tmp_path / "shop", BASE | files)
    repo.commit("Fix add (#1)", FIX | {"docker/Dockerfile": "FROM later", "later.py": ""})
    draft, (build,) = written(workspace, repo, tmp_path / "task", {"dockerfile": "docker"})
    assert context_of(draft) == {
        "calc.py": (CALC, 0o644),
        "data/kept.log": ("data", 0o644),
        "docker/start": ("start", 0o755),
    }
    assert "no*" not in (draft.folder.environment / "Dockerfile").read_text()
    assert with_base_image(build).image == IMAGE


def test_each_of_two_projects_has_its_own_container_and_context(workspace, tmp_path):
    files = BASE | {"Dockerfile": f"FROM {IMAGE}\nCOPY calc.py /"}
    repo = Repo(tmp_path / "shop", inside("a", files) | inside("b", files))
    repo.commit("Fix add (#1)", inside("a", FIX) | inside("b", FIX))
    projects = ({"path": name, "dockerfile": f"{name}/Dockerfile"} for name in "ab")
    draft, _ = written(workspace, repo, tmp_path / "task", *projects)
    assert [it.name for it in container_sections(draft.folder.environment)] == ["container-1", "container-2"]
    assert "FROM container-2 AS image-2" in (draft.folder.environment / "Dockerfile").read_text()
    assert list(context_of(draft)) == ["calc.py"]


DEVCONTAINER = """{
  // A comment, and /* another */
  "name": "http://a, }",
  %s,
  "features": {"ghcr.io/devcontainers/features/node:1": {}},
  "containerEnv": {
    "PATH": "${containerEnv:PATH}:${containerWorkspaceFolder}/bin",
    "MODE": "${localEnv:MODE:test $1}",
    "TOKEN": "${localEnv:TOKEN}",
  },
}"""
COMPOSE = """services:
  app:
    build: {context: .., dockerfile: .devcontainer/Dockerfile, args: ["TAG=${TAG:-12}"], target: dev}
    environment: [DEBUG=1, TOKEN]
"""
STAGES = "ARG TAG=11\nFROM debian:$TAG AS dev\nCOPY calc.py /\nFROM alpine"


@pytest.mark.parametrize(
    "keys",
    [
        '"image": "debian:12"',
        '"build": {"dockerfile": "Dockerfile", "context": "..", "args": {"TAG": 12}, "target": "dev"}',
        '"dockerComposeFile": ["compose.yml"], "service": "app"',
    ],
)
def test_a_devcontainer_is_used_without_its_features_and_the_users_variables(workspace, tmp_path, monkeypatch, keys):
    monkeypatch.setenv("TAG", "the-users")
    files = {"devcontainer.json": DEVCONTAINER % keys, "Dockerfile": STAGES, "compose.yml": COMPOSE}
    repo = Repo(tmp_path / "shop", BASE | inside(".devcontainer", files))
    repo.commit("Fix add (#1)", FIX)
    draft, _ = written(workspace, repo, tmp_path / "task", {"devcontainer": ".devcontainer"})
    dockerfile = (draft.folder.environment / "Dockerfile").read_text()
    assert "FROM debian:12 AS" in dockerfile
    assert 'ENV PATH="${PATH}:/repo/bin"\nENV MODE="test \\$1"\nRUN' in dockerfile
    assert ('ENV DEBUG="1"' in dockerfile) == ("Compose" in keys)
    (warning,) = draft.warnings
    assert "does not use `features` and the variable TOKEN" in warning


@pytest.mark.parametrize(
    ("setting", "text", "problem"),
    [
        ("dockerfile", None, "has no Dockerfile at `file`. Give `dockerfile`"),
        ("dockerfile", "FROM alpine:3", "rests on alpine:3, which has no apt-get"),
        ("dockerfile", "FROM debian\nCOPY dist /", "copies dist, which is not committed"),
        ("devcontainer", "{", "file is malformed"),
        ("devcontainer", "[]", "is not a table of settings"),
        ("devcontainer", "{}", "names no image"),
        ("devcontainer", '{"containerEnv": 1}', "has an invalid `containerEnv`"),
        ("devcontainer", '{"build": {"dockerfile": "../a"}}', "outside the repository"),
        ("devcontainer", '{"dockerComposeFile": "calc.py"}', "calc.py is malformed"),
    ],
)
def test_a_container_that_cannot_be_read_is_refused(workspace, tmp_path, setting, text, problem):
    repo = Repo(tmp_path / "shop", BASE | ({"file": text} if text else {}))
    repo.commit("Fix add (#1)", FIX | {"file": "FROM debian"})
    with pytest.raises(UnbuildableError) as error:
        written(workspace, repo, tmp_path / "task", {setting: "file"})
    assert problem in error.value.detail


REAL = """ARG IMAGE=%s
FROM $IMAGE AS build
ARG FTP_PROXY
ARG TARGETARCH
WORKDIR /app
COPY . .
RUN --mount=type=cache,target=/root/.cache --mount=type=bind,source=calc.py,target=calc.py \\
    --mount=type=bind,source=link,target=link <<EOF
ls -A | xargs >/listing
echo "proxy:$FTP_PROXY" "${TARGETARCH:+arch}" $(cat link) >/seen
EOF
FROM $IMAGE
RUN useradd --create-home app && mkdir /repo && touch /repo/stale
COPY --from=build /listing /seen /
COPY --chown=app --chmod=755 start /usr/local/bin/
ENV HOME=/home/app
USER app
WORKDIR /home/app
VOLUME /repo
ENTRYPOINT ["false"]
"""


@pytest.mark.slow
@pytest.mark.long
def test_a_task_is_built_on_the_projects_container_which_gets_no_credentials(workspace, tmp_path, docker):
    async def look(runner):
        async with runner.agents_sandbox() as sandbox:
            return await runner.run(sandbox, "start; cat /listing /seen; echo $HOME $PWD; ls | xargs", user="agent")

    files = {"Dockerfile": REAL % IMAGE, "start": "#!/bin/sh\necho started", ".dockerignore": "tests\n.d*", "text": "x"}
    repo = Repo(tmp_path / "shop", BASE | files)
    (repo.path / "link").symlink_to("text")
    repo.commit("Add a link")
    repo.commit("Fix add (#1)", FIX)
    task = pinned_draft(workspace, repo, tmp_path / "task", dockerfile="Dockerfile").folder
    assert asyncio.run(look(SandboxRunner(workspace, docker, task, tmp_path))).splitlines() == [
        "started",
        "Dockerfile calc.py link start text",
        "proxy: arch x",
        "/home/agent /repo",
        "Dockerfile calc.py link start tests text",
    ]
    assert "ownbench:" not in json.dumps(engine().api.history(task_image(workspace, task.environment)[0]))
    assert remove_images(workspace, except_for=[task.environment]) == 0
