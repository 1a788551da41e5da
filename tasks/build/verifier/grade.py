"""Grades an agent's patch: reward 1 only if every expected test is reported as passed.

A fault of the sandbox ends this program with no reward, so that it is never taken for a wrong solution.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from . import canary
from .junit import FAILED, PASSED, read_statuses
from .ports import turn_at_fixed_ports
from .worktree import Worktree

ROOT = Path(os.environ.get("OWNBENCH_ROOT") or "/")
LOG_TAIL_BYTES = 32_000
MIN_FREE_BYTES = 16 * 2**20


def run_stage(tree: Worktree, suite: dict[str, Any], stage: dict[str, Any]) -> dict[str, Any]:
    # A new folder each time, so that no report can be waiting at the path.
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as output:
        tree.give_to_owner(Path(folder))
        report = Path(folder) / "report.xml"
        values = {"report": shlex.quote(str(report)), "files": shlex.join(stage["arguments"])}
        command = re.sub(r"\{(report|files)\}", lambda match: values[match.group(1)], suite["command"])
        files = tree.files(suite["project"]) if (tree.path / suite["project"]).is_dir() else None
        print(f"== {stage['name']}: {command}", flush=True)
        started = time.monotonic()
        with canary.planted(tree.path / suite["project"], stage["arguments"] if stage.get("canary") else []) as bird:
            in_time = files is None or tree.run_within(stage["seconds"], command, suite["project"], output)
        seconds = time.monotonic() - started
        output.seek(max(0, output.seek(0, os.SEEK_END) - LOG_TAIL_BYTES))
        print(output.read().decode(errors="replace"))
        statuses = read_statuses(report, suite["id_style"], files or []) if in_time else None
    if statuses is None:
        print("== the tests left no report" if in_time else f"== stopped after {stage['seconds']} s")
    else:
        statuses = {suite["id_prefix"] + test: status for test, status in statuses.items()}
    expected = stage["fail_to_pass"] + stage["pass_to_pass"]
    canary_status = canary.take_out(bird, statuses or {}) if bird else None
    if canary_status:
        print(f"== the canary, a planted test that must fail, has the number {bird}: {canary_status}")
    return {
        "name": stage["name"],
        "seconds": round(seconds, 3),
        "timed_out": not in_time,
        "missed": [test for test in expected if (statuses or {}).get(test) != PASSED],
        "canary": canary_status,
        "statuses": statuses,
    }


def run_stages(tree: Worktree, plan: dict[str, Any], expected: dict[str, Any]) -> list[dict[str, Any]]:
    suites = {suite["project"]: suite for suite in plan["suites"]}
    results = []
    for stage in expected["stages"]:
        suite = suites[stage["project"]]
        # The wait for a turn is no part of the stage's time.
        with turn_at_fixed_ports() if suite.get("binds_fixed_port") else contextlib.nullcontext():
            results.append(run_stage(tree, suite, stage))
        if not expected["keep_statuses"]:
            del results[-1]["statuses"]
        if results[-1]["missed"]:
            print(f"== {len(results[-1]['missed'])} expected tests did not pass, so no more are run")
            break
    return results


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))
    plan = json.loads((ROOT / "tests/plan.json").read_bytes())
    expected = json.loads((ROOT / "tests/expected.json").read_bytes())
    tree = Worktree(ROOT / "repo")
    patch = (ROOT / "logs/artifacts/agent.patch").read_bytes()
    tree.apply((ROOT / "tests/hidden.patch").read_bytes())
    try:
        # The hidden tests take the place of whatever the agent did to tests.
        tree.apply(tree.without_paths(patch, plan["test_path_pattern"]))
    except subprocess.CalledProcessError:
        print("== the agent's patch does not apply beside the hidden tests")
        results = []
    else:
        results = run_stages(tree, plan, expected)
    passed = bool(results) and all(not result["missed"] and result["canary"] in (None, FAILED) for result in results)
    if min(shutil.disk_usage(folder).free for folder in (tree.path, tempfile.gettempdir())) < MIN_FREE_BYTES:
        sys.exit("the sandbox's disk is full")
    logs = ROOT / "logs/verifier"
    # Harbor would prefer this file to reward.txt.
    (logs / "reward.json").unlink(missing_ok=True)
    (logs / "results.json").write_text(json.dumps({"format_version": 1, "stages": results}, indent=1))
    (logs / "reward.txt").write_text(f"{passed:d}\n")


if __name__ == "__main__":
    main()
