import json

import pytest

from ownbench.schemas.ci import Runner, RunnerCommand

MAKEFILE = """
ARGS ?= -q
export MODE := test
ifeq ($(CI),never)
ARGS = --wrong
endif
.PHONY: test assets
assets:
\t@mkdir build
test: assets
\tpython -m pytest $(ARGS)
"""
JUSTFILE = """
export MODE := "test"

assets:
    mkdir build

test *args="-q": assets
    uv run pytest {{args}}
"""
TASKFILE = """
version: "3"
vars: {FOLDER: wrong}
env: {MODE: wrong}
tasks:
  assets: ["mkdir {{.FOLDER}}"]
  py:test:
    aliases: [test]
    env: {MODE: '{{.MODE_NAME | default "test"}}'}
    deps: [{task: assets, vars: {FOLDER: build}}]
    cmds:
      - {cmd: mkdir windows, platforms: [windows]}
      - defer: mkdir afterwards
      - uv run pytest {{ .CLI_ARGS }}
"""
TOX = (
    "[testenv]\nsetenv =\n    MODE = test\ncommands_pre = mkdir build\ncommands = coverage run -m pytest {posargs:-q}\n"
)
SCRIPT = """#!/usr/bin/env bash
set -e
cd "$(dirname "$0")/.."
prepare() { mkdir "$1"; }
if [ -f README.md ]; then export MODE=test; else export MODE=wrong; fi
for folder in build; do prepare "$folder"; done
exec pytest "$@"
"""
PDM = '[tool.pdm.scripts]\ntest = {shell = "mkdir build && pytest {args:-q}", env = {MODE = "test"}}\n'


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("make -j 2 test", {"Makefile": MAKEFILE}),
        ("just test", {"justfile": JUSTFILE}),
        ("task test -- -q", {"Taskfile.yml": TASKFILE}),
        ("python -m tox -e py312", {"tox.ini": TOX}),
        ("./scripts/test.sh -q", {"scripts/test.sh": SCRIPT}),
        ("bash scripts/test.sh -q", {"scripts/test.sh": SCRIPT.replace("\n", "\r\n")}),
        ("pdm run test", {"pyproject.toml": PDM}),
        ("mkdir build\ntimeout 600 xvfb-run -a env MODE=test poetry run pytest -q", {}),
        ("mkdir build; set -a; . ./.env.test; set +a; pytest -q", {".env.test": "MODE=test\n"}),
    ],
)
def test_the_test_command_is_followed_through_task_runners_and_scripts(job_of, command, files):
    job = job_of(command, files=files)
    assert job.commands == (RunnerCommand(Runner.PYTEST, ("-q",)),)
    assert (job.env, job.setup) == ({"MODE": "test"}, ("mkdir -p build",))


PACKAGE = {"scripts": {"pretest": "prisma generate", "test": "cross-env TZ=UTC jest", "lint": "eslint ."}}


@pytest.mark.parametrize(
    ("language", "script", "runner", "setup"),
    [
        ("javascript", "npm ci\nnpm run lint\nnpm test", Runner.JAVASCRIPT, ("prisma generate",)),
        ("go", "go generate ./...\ngo vet ./...\nTZ=UTC go test ./...", Runner.GO, ("go generate ./...",)),
        ("rust", "touch .env\ncargo clippy\nTZ=UTC cargo +stable test", Runner.CARGO, ("touch .env",)),
    ],
)
def test_every_language_gets_its_variables_and_the_steps_that_prepare_its_tests(
    job_of, language, script, runner, setup
):
    job = job_of(script, files={"package.json": json.dumps(PACKAGE)}, language=language)
    assert (job.commands[0].runner, job.env, job.setup) == (runner, {"TZ": "UTC"}, setup)


def test_a_job_that_runs_the_tests_of_another_language_is_not_used(read):
    assert read({".gitlab-ci.yml": "test: {script: [go test ./...]}"}).jobs == ()


def test_a_package_that_ci_downloads_is_taken_from_debian(job_of):
    job = job_of("python --version; sudo dpkg -i pandoc-2.17.1.1-1-amd64.deb /tmp/libfoo2_1.0_amd64.deb", "pytest")
    assert (job.packages, job.skipped) == (("pandoc", "libfoo2"), ())


def test_a_malformed_or_endless_taskfile_leaves_the_rest_of_the_job(job_of):
    assert "Taskfile.yml" in job_of("task assets", "pytest", files={"Taskfile.yml": "tasks: ["}).skipped[0]
    endless = {"Taskfile.yml": "tasks: {assets: {cmds: [mkdir build, {task: assets}]}}"}
    assert job_of("task assets", "pytest", files=endless).setup == ("mkdir -p build",)
