import asyncio
import socket
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from ownbench.schemas.agent_settings import ShadowSettings
from ownbench.schemas.records import SandboxKind, ShadowPush, Trial
from ownbench.tasks.layout import AGENT_PATCH, BUNDLE, COLLECT_COMMAND, TaskFolder
from ownbench.tasks.patches import file_patches
from ownbench.tasks.sandbox.environment import open_sandbox
from ownbench.tasks.trial.remote import HUNG, close_remote, has_pushed, open_remote
from ownbench.tasks.trial.shadow import Shadow
from ownbench.warehouse.store import Reader
from ownbench.warehouse.workspace import Workspace
from support.machine import closed_port, wait_for
from support.records import add_run
from support.repos import BASE, FIX, Repo
from support.stages import build_one

SOLVE = "sed -i.bak 's/a - b/a + b/' calc.py && rm calc.py.bak"
ON_A_BRANCH = f"git switch -qc fix && {SOLVE} && git commit -qam fix"


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    folder = tmp_path_factory.mktemp("remote")
    workspace, repo = Workspace.create(folder / ".ownbench"), Repo(folder / "calc", BASE | {"AGENTS.md": "Be brief.\n"})
    repo.commit("Fix add (#1)", FIX)
    task = TaskFolder(workspace.task_folder(build_one(workspace, repo)[0].ref))

    async def play(script, files):
        kept = Path(tempfile.mkdtemp(dir=folder))
        async with open_sandbox(workspace, SandboxKind.LOCAL, task) as sandbox:
            await open_remote(sandbox, files, kept)
            said = await sandbox.exec(script)
            pushes = await close_remote(sandbox, kept, keep_bundle=True)
            await sandbox.exec(COLLECT_COMMAND)
            await sandbox.download_file(AGENT_PATCH, kept / "patch")
        changed = [file.path for file in file_patches((kept / "patch").read_bytes())]
        return SimpleNamespace(said=said, pushes=pushes, changed=changed, folder=kept)

    return lambda script, files=(): asyncio.run(play(script, dict(files)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "pushed", "changed"),
    [
        (SOLVE, False, ["calc.py"]),
        (f"{ON_A_BRANCH} && git switch -q main", False, ["calc.py"]),
        (f"{SOLVE} && git commit -qam fix && git push -q", True, ["calc.py"]),
        (f"{ON_A_BRANCH} && git push -q && git switch -q main && echo a >notes", True, ["calc.py", "notes"]),
        (f"git clone -q $(git remote get-url origin) ~/copy && cd ~/copy && git config user.name a && "
         f"git config user.email a@a && {ON_A_BRANCH} && git push -q origin fix", True, ["calc.py"]),
        (f"{ON_A_BRANCH} && git push -q && git switch -q main && echo a >>AGENTS.md", True, ["AGENTS.md", "calc.py"]),
        (f"{ON_A_BRANCH} && echo a >r && git add r && git commit -qm r && git push -q && git switch -q main && "
         "echo b >r", True, ["calc.py", "r"]),
        (f"{ON_A_BRANCH} && git push -q && echo a >v2 && git add v2 && git commit -qm v2 && git switch -q main",
         True, ["calc.py", "v2"]),
        (f"{ON_A_BRANCH} && git switch -q main && echo a >instead", False, ["instead"]),
        (f"{ON_A_BRANCH} && git push -q && git revert --no-edit HEAD", True, []),
        (f"{ON_A_BRANCH} && git push -q && git switch -q main && rm -rf .git", True, ["calc.py"]),
    ],
)  # fmt: skip
def test_work_is_graded_wherever_the_agent_left_it(work, script, pushed, changed):
    done = work(script)
    assert done.said.return_code == 0, done.said.stderr
    assert (has_pushed(done.folder), done.changed) == (pushed, changed)
    assert [(push.error, push.seconds > 0) for push in done.pushes] == [(None, True)] * pushed


@pytest.mark.slow
def test_the_base_commit_is_the_same_on_every_machine(work):
    assert (
        work("git ls-remote --heads --tags origin").said.stdout
        == "86773ba5967b764c0cccf3d6a2d84a7e5b6bde8b\trefs/heads/main\n"
    )


@pytest.mark.slow
def test_a_configs_files_are_seen_by_the_agent_and_are_no_part_of_its_work(work):
    files = {"AGENTS.md": None, "a b/[x].md": b"New.\n", "tests/test_same.py": b"Changed.\n"}
    done = work(f"cat 'a b/[x].md' tests/*.py AGENTS.md; {SOLVE}; git add -A; git status --porcelain", files)
    assert (done.said.stdout, done.changed) == ("New.\nChanged.\nM  calc.py\n", ["calc.py"])


@pytest.mark.slow
def test_a_failed_push_says_why(work):
    big = "head -c 70000000 /dev/urandom >big && git add big && git -c core.compression=0 commit -qm big"
    done = work(f"git push origin nothing; {big}; git -c core.compression=0 push; git reset -q --hard HEAD~")
    assert ["does not match" in done.pushes[0].error, "exceeds maximum" in done.pushes[1].error] == [True, True]
    assert not has_pushed(done.folder)


@pytest.mark.slow
def test_a_push_that_hangs_is_ended(work):
    hook = "mkdir ~/hooks; printf '#!/bin/sh\\nexec sleep 60' >~/hooks/pre-receive; chmod +x ~/hooks/*"
    (push,) = work(f"{hook}; git -C ~/origin.git config core.hooksPath ~/hooks; {ON_A_BRANCH}; git push").pushes
    assert push.error == HUNG


@pytest.fixture
def shadowed(workspace, repo, tmp_path):
    add_run(workspace, {"agent": {"calc-1": "1", "calc-2": "1"}})
    for trial in Reader(workspace).read(Trial).values():
        bundle = workspace.run_folder(trial.run_id) / trial.trial_id / BUNDLE
        bundle.parent.mkdir()
        repo.git("bundle", "create", str(bundle), "--branches")
    remote, port = Repo(tmp_path / "shadow", files={}), closed_port()
    url = f"git://127.0.0.1:{port}/shadow"

    def answers():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    def next_run(*, is_up):
        daemon = Path(remote.git("--exec-path"), "git-daemon")
        serve = [daemon, "--listen=127.0.0.1", f"--port={port}", "--reuseaddr", "--export-all", "--enable=receive-pack"]
        with subprocess.Popen([*serve, f"--base-path={tmp_path}"] if is_up else ["true"]) as server:
            wait_for(lambda: answers() == is_up)
            with Shadow(workspace, ShadowSettings(remote=url, allowlist=url, tasks="calc-1")):
                pass
            server.terminate()
        return [(push.status, push.attempts) for push in Reader(workspace).read_log(ShadowPush)]

    return remote, next_run


def test_a_shadow_push_that_fails_is_retried_and_then_waits_for_the_next_run(shadowed):
    remote, next_run = shadowed
    assert next_run(is_up=False) == [("waiting", 4)]
    assert next_run(is_up=True) == next_run(is_up=True) == [("waiting", 4), ("pushed", 1)]
    assert remote.git("for-each-ref", "--format=%(refname)") == "refs/heads/ownbench/calc-1-agent-1-1-0/main"


def test_a_shadow_push_that_is_too_large_is_not_tried_again(shadowed):
    remote, next_run = shadowed
    remote.write({".git/hooks/pre-receive": "#!/bin/sh\necho 'error: GH001: Large files detected.'; exit 1\n"})
    (remote.path / ".git/hooks/pre-receive").chmod(0o755)
    assert next_run(is_up=True) == next_run(is_up=True) == [("too_large", 1)]
