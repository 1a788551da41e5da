"""Tests the GitHub Actions workflow in the docs, as far as it runs without GitHub."""

import re
import shutil
import subprocess

import pytest
import yaml

from support.machine import BIN, CHECKOUT
from support.repos import FIX

pytestmark = [pytest.mark.slow, pytest.mark.long]

SETTINGS = """
[repo.calc]
source = "{source}"
[[config]]
name = "agent"
harness = "{harness}"
sandbox = "local"
[nightly]
approve = "all"
"""


def test_the_workflows_cache_carries_the_reference_runs_to_a_new_runner(flow_cli, repo, tmp_path):
    (text,) = re.findall(r"```yaml\n(.*?)```", (CHECKOUT / "docs/guides/deploy.md").read_text(), re.DOTALL)
    steps = yaml.safe_load(text)["jobs"]["night"]["steps"]
    (script,) = (step["run"] for step in steps if step.get("name") == "Night")
    restored, saved = (step["with"]["path"].split() for step in steps if "actions/cache/" in step.get("uses", ""))
    assert restored == saved
    repo.commit("Fix add (#1)", FIX)
    runner, cache = tmp_path / "runner", tmp_path / "cache"

    def job(harness, status, accept=""):
        shutil.copytree(cache, runner)
        (runner / ".github").mkdir()
        (runner / ".github/ownbench.toml").write_text(SETTINGS.format(source=repo.path, harness=harness))
        env = {"PATH": f"{BIN}:{flow_cli.env['PATH']}", "GITHUB_STEP_SUMMARY": "page.md", "ACCEPT": accept}
        done = subprocess.run(["bash", "-ec", script], cwd=runner, env=flow_cli.env | env, capture_output=True)
        assert done.returncode == status, done.stderr
        assert (runner / ".ownbench/report.html").is_file()
        for path in saved:
            shutil.copytree(runner / path, cache / path, dirs_exist_ok=True)
        page = (runner / "page.md").read_text()
        shutil.rmtree(runner)
        return page

    cache.mkdir()
    assert "No reference runs for agent" in job("oracle", 0)
    (night,) = re.findall(r"`ownbench accept (\S+)`", job("nop", 3))
    assert "No regression was detected" in job("nop", 0, accept=night)
