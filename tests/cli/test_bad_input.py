import subprocess

import pytest

from support.machine import closed_port, missing
from support.repos import FIX, Repo
from support.stages import configure

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("command", ["init", "try", "build"])
def test_a_repository_that_cannot_be_used_gets_one_message_and_no_workspace(cli, repo, tmp_path, command):
    repo.commit("Fix add (#1)", FIX)
    repo.git("clone", "--quiet", "--depth=1", repo.path.as_uri(), tmp_path / "shallow")
    (tmp_path / "plain").mkdir()
    Repo(tmp_path / "empty", files={})
    assert "is not a git repository" in cli.error(command, "plain", status=2)
    assert "is empty" in cli.error(command, "empty")
    assert "fetch --unshallow" in cli.error(command, "shallow")
    assert not (tmp_path / ".ownbench").exists()


def test_a_language_with_no_recipe_gets_one_to_fill_in(cli, tmp_path):
    Repo(tmp_path / "gem", {"lib/a.rb": "", "spec/a_spec.rb": "", "tests/generate.py": ""})
    for command in ("init", "try"):
        assert "it is written in Ruby" in cli.error(command, "gem")
    settings = tmp_path / ".ownbench/ownbench.toml"
    before, section = settings.read_text().split("`ownbench check`.")
    settings.write_text(before + section.replace("\n#", "\n"))
    assert "Ruby, as ownbench.toml says" in cli("init", "gem").stderr


def test_a_token_in_a_url_is_neither_stored_nor_printed(cli, tmp_path):
    message = cli.error("init", f"http://me:hunter2@127.0.0.1:{closed_port()}/calc", status=2)
    assert "credential helper" in message
    assert "hunter2" not in message
    assert not (tmp_path / ".ownbench").exists()


def test_a_mistyped_key_is_named_and_the_file_is_left_alone(cli, workspace, repo):
    configure(workspace, repo, pakages=["less"])
    before = workspace.settings_file.read_text()
    for arguments in (["build"], ["run"], ["init", "calc"]):
        assert "did you mean `packages`?" in cli.error(*arguments, status=2)
    assert "did you mean `packages`?" in cli("doctor", status=1).stdout
    assert workspace.settings_file.read_text() == before


def test_an_unreachable_docker_engine_is_named_with_a_workaround(cli, repo, tmp_path):
    repo.commit("Fix add (#1)", FIX)
    cli.env["DOCKER_HOST"] = f"unix://{tmp_path}/absent.sock"
    for arguments in (["build", "calc"], ["try", "calc", "--sandbox", "docker"]):
        message = cli.error(*arguments)
        assert "the Docker engine does not answer" in message
        assert "--sandbox local" in message
    assert {found["check"]: found["ok"] for found in cli.json("doctor")}["docker sandbox"] is False


def test_a_prefect_server_that_does_not_answer_is_named(cli, repo):
    repo.commit("Fix add (#1)", FIX)
    url = f"http://127.0.0.1:{closed_port()}/api"
    assert f"Prefect server at {url}" in cli.error("build", "calc", "--sandbox", "local", PREFECT_API_URL=url)


def test_a_build_that_cannot_be_detached_says_what_it_needs(cli, repo):
    assert "prefect server start" in cli.error("build", "calc", "--detach", status=2)
    assert "cannot name a work pool" in cli.error("build", "--detach", "--pool", "a/b", status=2)


def test_a_second_command_in_a_locked_workspace_is_refused(cli, workspace, repo):
    with workspace.exclusively():
        assert "another ownbench command" in cli.error("clean")


def test_a_folder_of_other_files_is_not_taken_for_a_workspace(cli, repo):
    assert "not ownbench's" in cli.error("init", "calc", "--workspace", repo.path, status=2)


def test_a_history_with_no_usable_pull_request_says_what_it_has(flow_cli, repo):
    repo.commit("Docs (#1)", {"README.md": "hello"})
    repo.commit("No tests (#2)", {"calc.py": FIX["calc.py"]})
    message = flow_cli.error("try", "calc", "--sandbox", "local")
    assert "no usable pull request among the 3 examined" in message
    assert "changes no tests: 1" in message
    assert "since it changes no tests" in flow_cli("show", "calc-2").stdout


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=128m", "tmpfs", disk], capture_output=True).returncode:
        missing("the right to mount a small disk")
    yield disk
    subprocess.run(["umount", disk], check=True)


def test_a_disk_that_fills_stops_the_work_and_loses_nothing(flow_cli, repo, small_disk, tmp_path):
    repo.commit("Fix add (#1)", FIX)
    flow_cli.env["OWNBENCH_WORKSPACE"] = str(small_disk / "workspace")
    flow_cli("init", "calc")
    # The third trial to start fills the disk under itself. Each starts its services twice.
    counter, filler = tmp_path / "starts", small_disk / "filler"
    fill = f"[ -e {counter} ] && echo >>{counter} && [ $(wc -l <{counter}) = 5 ] && cat /dev/zero >{filler} || true"
    with (small_disk / "workspace/ownbench.toml").open("a") as settings:
        settings.write(f"services = ['{fill}']\n")
    flow_cli("build", "--sandbox", "local")
    flow_cli("approve", "--all", "--with-warnings")
    counter.touch()

    run = ["run", "--sandbox", "local", "--config", "oracle", "--workers", 1]
    for arguments in (
        run,
        run,
        ["build", "--sandbox", "local"],
        ["load", "--rebuild"],
        ["reject", "calc-1", "--reason", "x"],
    ):
        assert "is full" in flow_cli.error(*arguments)
    filler.unlink()
    flow_cli(*run)
    assert flow_cli.json("sql", "SELECT outcome, count(*) AS n FROM trials GROUP BY ALL ORDER BY ALL") == [
        {"outcome": "cancelled", "n": 1},
        {"outcome": "pass", "n": 5},
    ]
    assert flow_cli.json("load")["set_aside"] == []
