"""A workspace with one small task in Docker, and an agent that calls its model once and then makes the fix."""

import contextlib
import json
import os
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from harness import seconds_for

from ownbench.tasks.task_folder import TaskFolder

CONFIG = """
[[config]]
name = "scripted"
harness = "command"
model = "own/scripted"
endpoint = "http://127.0.0.1:{port}"
key_variable = "SCRIPTED_KEY"
prices_per_mtok = {{ input_usd = 1, output_usd = 1 }}
folder = "{folder}"
command = "python3 /opt/agent/scripted_call.py {wait_seconds} && git apply /opt/agent/fix.patch"
"""


class Model(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        time.sleep(json.loads(self.rfile.read(int(self.headers["Content-Length"]))).get("wait_seconds", 0))
        body = json.dumps({"model": "scripted", "choices": [], "usage": {"prompt_tokens": 1, "completion_tokens": 1}})
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_: object) -> None:
        pass


@contextlib.contextmanager
def scripted_workspace(folder: Path, wait_seconds: int) -> Iterator[Path]:
    """The model takes that long to answer."""
    workspace, agent = folder / "workspace", folder / "agent"
    os.environ["SCRIPTED_KEY"] = "scripted-key"
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        try:
            seconds_for("ownbench", "try", "--limit", 1, "-k", 1, "--sandbox", "docker", "--workspace", workspace)
            agent.mkdir()
            shutil.copy(Path(__file__).with_name("scripted_call.py"), agent)
            shutil.copy(TaskFolder(next((workspace / "tasks").iterdir())).reference, agent / "fix.patch")
            with (workspace / "ownbench.toml").open("a", encoding="utf-8") as settings:
                settings.write(CONFIG.format(port=model.server_port, folder=agent, wait_seconds=wait_seconds))
            yield workspace
        finally:
            seconds_for("ownbench", "clean", "--workspace", workspace)


def newest_run(workspace: Path) -> Path:
    return max((workspace / "runs").iterdir())


def trial_times(job: Path, expected: int) -> list[tuple[float, float]]:
    """When each trial began and ended, by Harbor's own timing, which ownbench and stock Harbor record alike."""
    results = [json.loads(path.read_bytes()) for path in job.glob("*/result.json")]
    sound = [
        result
        for result in results
        if result["reward_valid"]
        and result["verifier_result"]["rewards"]["reward"] == 1
        and result["verifier_environment_mode"] == "separate"
    ]
    if not len(sound) == len(results) == expected:
        sys.exit(f"{len(sound)} of {len(results)} trials in {job} passed with a separate verifier, and not {expected}")
    return [(_time(result["started_at"]), _time(result["finished_at"])) for result in sound]


def _time(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()
