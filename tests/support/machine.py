"""The programs and parts of this machine that tests use."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

BIN = Path(sys.executable).parent
CHECKOUT = Path(__file__).parents[2]
IMAGE = "python:3.12-slim-bookworm"

long_in_docker = pytest.mark.parametrize(
    "sandbox", ["local", pytest.param("docker", marks=pytest.mark.long)], indirect=True
)


def missing(part):
    """In CI every part must be there. Elsewhere the test is skipped, and the summary says why."""
    if os.environ.get("CI"):
        pytest.fail(f"CI needs {part}")
    pytest.skip(f"needs {part}")


def api_example():
    """Returns the first example on the API's page of the docs."""
    return (CHECKOUT / "docs/reference/api.md").read_text().split("```python\n")[1].partition("```")[0]


def closed_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)
    return result


class Cli:
    """Runs the installed command in a folder of its own."""

    def __init__(self, folder, program=BIN / "ownbench"):
        self.folder, self.program = folder, program
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("OWNBENCH_", "PREFECT_"))}
        self.env["PREFECT_HOME"] = str(folder / "prefect-home")

    def start(self, *arguments, **env):
        return subprocess.Popen(
            [self.program, *map(str, arguments)],
            cwd=self.folder,
            env=self.env | env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def __call__(self, *arguments, status=0, **env):
        with self.start(*arguments, **env) as process:
            stdout, stderr = process.communicate()
        assert "Traceback" not in stderr, stderr
        assert process.returncode == status, stdout + stderr
        return subprocess.CompletedProcess(arguments, status, stdout, stderr)

    def json(self, *arguments, **env):
        return json.loads(self(*arguments, "--json", **env).stdout)

    def error(self, *arguments, status=1, **env):
        """The message of a command that must fail with one error and its fix."""
        stderr = self(*arguments, status=status, **env).stderr
        lines = stderr.splitlines()
        assert [line[:6] for line in lines if line.startswith(("error:", "fix:  "))] == ["error:", "fix:  "], stderr
        assert lines[-1].startswith("fix:"), stderr
        return stderr[stderr.index("error:") :]
