"""Builds tasks with the real installers, from a registry on the loopback address."""

import json
import os
import subprocess

import pytest

from ownbench.schemas.errors import UnbuildableError
from ownbench.schemas.records import SandboxKind
from ownbench.tasks.sandbox import PROVIDERS
from ownbench.tasks.task_folder import TaskFolder
from support.javascript import manifest, need_node, tool
from support.machine import missing
from support.npm_registry import NpmRegistry
from support.repos import Repo
from support.stages import build_one, draft, has_canary

pytestmark = pytest.mark.slow

TOKEN = "registry-token-0123456789"
TEST = "const assert = require('assert');\nrequire('node:test')('adds', () => assert.equal(%s));\n"
BASE = {".gitignore": "dist\n.yarn\n", "index.js": "exports.add = (a, b) => a - b;\n"}
FIX = {"index.js": "exports.add = (a, b) => a + b;\n", "test/add.js": TEST % "require('..').add(1, 2), 3"}


@pytest.fixture
def registry(tmp_path, monkeypatch):
    need_node()
    for name in [name for name in os.environ if name.lower().startswith(("npm_config_", "yarn_"))]:
        monkeypatch.delenv(name)
    with NpmRegistry() as registry:
        use(registry, tmp_path / "home", monkeypatch)
        yield registry


def use(registry, home, monkeypatch):
    registry.token = TOKEN
    registry.publish("one", "1.0.0", {"index.js": "module.exports = 1;"})
    registry.publish("one", "1.1.0", {"index.js": "throw new Error('too new');"}, day="2025-01-01")
    registry.publish("@acme/plus", "1.0.0", {"index.js": "module.exports = (a, b) => a + b;"})
    home.mkdir()
    (home / ".npmrc").write_text(registry.npmrc)
    (home / ".yarnrc.yml").write_text(f"npmAuthToken: {TOKEN}\nnpmAlwaysAuth: true\n")
    monkeypatch.setenv("HOME", str(home))


def text_of(task):
    return "".join(path.read_text() for path in task.path.rglob("*") if path.is_file() and path != task.tree)


def test_with_no_lock_file_the_versions_of_the_day_are_frozen(workspace, tmp_path, registry, sandbox):
    if sandbox is SandboxKind.DOCKER and not PROVIDERS[sandbox].can_have("node:22-bookworm-slim"):
        missing("the image node:22-bookworm-slim")
    repo = Repo(tmp_path / "calc", BASE | {"package.json": manifest(devDependencies={"one": "^1"})})
    change = {
        "package.json": manifest(devDependencies={"one": "^1"}, dependencies={"@acme/plus": "^1"}),
        "index.js": "exports.add = require('@acme/plus');\n",
        "test/add.js": TEST % "require('..').add(require('one'), 2), 3",
    }
    repo.commit("Add with a library (#1)", change)
    version, validation = build_one(workspace, repo, sandbox)
    assert validation.failed_gate is None
    task = TaskFolder(workspace.task_folder(version.ref))
    assert task.expected().fail_to_pass == ("test/add.js::adds",)
    assert has_canary(workspace, version)
    assert "@acme/plus" in task.instruction.read_text()
    assert registry.url not in text_of(task)
    assert TOKEN not in text_of(task)


@pytest.mark.parametrize("installer", ["npm", "pnpm-10", "yarn-1", "yarn-4"])
def test_a_workspace_installs_as_locked_and_its_members_are_built_from_the_solution(
    workspace, tmp_path, registry, monkeypatch, installer
):
    program, _, major = installer.partition("-")
    if major:
        monkeypatch.setenv("PATH", f"{tool(installer)}/bin:{os.environ['PATH']}")
    mocha = f"#!/usr/bin/env node\nrequire('{tool('debian')}/share/node_modules/mocha/bin/mocha.js');"
    member = "workspace:*" if installer in ("pnpm-10", "yarn-4") else "*"
    build = {"build": "mkdir -p dist && cp src/index.js dist/"}
    repo = Repo(tmp_path / "calc", files={})
    repo.write(
        {
            ".gitignore": "dist\nnode_modules\n.yarn\n.pnp.*\n",
            "package.json": manifest("turbo run test", name="all", private=True, workspaces=["packages/*"]),
            "packages/core/package.json": manifest("", build, name="core", main="dist/index.js"),
            "packages/core/src/index.js": BASE["index.js"],
            "packages/app/package.json": manifest(
                "mocha", name="app", dependencies={"core": member, "one": "^1", "@acme/plus": "^1", "mocha": "^10"}
            ),
        }
        | ({"pnpm-workspace.yaml": "packages: [packages/*]\n"} if program == "pnpm" else {})
    )
    # The lock file is written against another registry, which is gone by the time of the build.
    with NpmRegistry() as earlier, monkeypatch.context() as then:
        use(earlier, tmp_path / "earlier", then)
        del earlier.packages["one"]["versions"]["1.1.0"]
        earlier.packages["one"]["dist-tags"]["latest"] = "1.0.0"
        for each in (earlier, registry):
            each.publish("mocha", "10.1.0", {"run.js": mocha}, bin={"mocha": "run.js"})
        berry = {"YARN_NPM_REGISTRY_SERVER": earlier.url, "YARN_UNSAFE_HTTP_WHITELIST": "127.0.0.1"}
        berry |= {"YARN_ENABLE_TELEMETRY": "0", "YARN_ENABLE_IMMUTABLE_INSTALLS": "0"}
        classic = {"YARN_REGISTRY": earlier.url, "YARN_DISABLE_SELF_UPDATE_CHECK": "true"}
        env = os.environ | {"yarn-1": classic, "yarn-4": berry}.get(installer, {})
        subprocess.run([program, "install"], cwd=repo.path, env=env, check=True)
    repo.git("clean", "-dfX")
    root = json.loads((repo.path / "package.json").read_text())
    repo.commit(
        "Start", {"package.json": json.dumps(root | ({"packageManager": "pnpm@10.0.0"} if major == "10" else {}))}
    )
    test = "it('adds', () => require('assert').equal(require('core').add(require('one'), 2), 3));\n"
    repo.commit("Add (#1)", {"packages/core/src/index.js": FIX["index.js"], "packages/app/test/add.js": test})

    version, validation = build_one(workspace, repo)
    assert validation.failed_gate is None
    task = TaskFolder(workspace.task_folder(version.ref))
    assert task.expected().fail_to_pass == ("packages/app/test/add.js::adds",)
    assert "127.0.0.1" not in text_of(task)


def test_a_dependency_on_a_folder_is_the_one_in_the_tree(workspace, tmp_path, registry):
    files = {
        "package.json": manifest(dependencies={"inner": "file:./inner", "one": "^1"}),
        "index.js": "exports.add = require('inner').add;\n",
        "inner/package.json": '{"name": "inner", "version": "1.0.0"}',
        "inner/index.js": BASE["index.js"],
    }
    repo = Repo(tmp_path / "calc", files)
    repo.commit("Add (#1)", {"inner/index.js": FIX["index.js"], "test/add.js": FIX["test/add.js"]})
    version, validation = build_one(workspace, repo)
    assert validation.failed_gate is None
    assert TaskFolder(workspace.task_folder(version.ref)).expected().fail_to_pass == ("test/add.js::adds",)


def test_later_versions_are_taken_only_with_a_warning(workspace, tmp_path, registry):
    repo = Repo(tmp_path / "calc", BASE | {"package.json": manifest(dependencies={"one": "^1.1"})})
    repo.commit("Add (#1)", FIX)
    assert "later ones are pinned" in draft(workspace, repo, tmp_path / "task").warnings[0]


def test_without_a_registry_only_tests_that_need_no_package_become_a_task(workspace, tmp_path, registry):
    registry.is_down = True
    repo = Repo(tmp_path / "calc", BASE | {"package.json": manifest(devDependencies={"one": "^1"})})
    repo.commit("Add (#1)", FIX)
    bare = draft(workspace, repo, tmp_path / "bare")
    assert "The tests need only Node." in bare.warnings[0]
    assert not list(bare.folder.environment.rglob("package*.json"))

    repo.commit("Use one (#2)", {"index.js": "exports.add = () => 3;\n", "test/one.js": "require('one');\n"})
    with pytest.raises(UnbuildableError, match=r"cannot be resolved.*~/.npmrc.*503"):
        draft(workspace, repo, tmp_path / "refused")


@pytest.mark.parametrize("source", ["git", "folder"])
def test_making_a_lock_file_runs_no_script_of_a_dependency(workspace, tmp_path, registry, source):
    scripts = dict.fromkeys(("prepare", "postinstall"), f"touch {tmp_path / 'mark'}")
    # To see what a package bundles, npm packs it.
    fields = {"dependencies": {"one": "^1", "@acme/plus": "^1"}, "bundleDependencies": ["@acme/plus"]}
    library = manifest(scripts=scripts, name="library", **fields)
    if source == "git":
        wanted, files = f"git+file://{Repo(tmp_path / 'library', {'package.json': library}).path}", {}
    else:
        wanted, files = "file:library", {"library/package.json": library, ".npmrc": "install-links=true\n"}
    repo = Repo(tmp_path / "calc", BASE | files | {"package.json": manifest(dependencies={"library": wanted})})
    repo.commit("Fix add (#1)", FIX)
    task = draft(workspace, repo, tmp_path / "task").folder
    assert not (tmp_path / "mark").exists()
    locked = json.loads((task.environment / "dependencies/1/frozen/package-lock.json").read_text())["packages"]
    assert [locked[f"node_modules/{name}"]["version"] for name in ("library", "one")] == ["1.0.0", "1.0.0"]
    if source == "git":
        PROVIDERS[SandboxKind.LOCAL].prepare(workspace, task.environment)
        assert (tmp_path / "mark").exists()
