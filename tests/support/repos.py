"""Builds small git repositories."""

import json
import os
import subprocess
import textwrap
from datetime import UTC, datetime, timedelta
from pathlib import Path

CALC = "def add(a, b):\n    return a - b\n\n\ndef same(a):\n    return a\n"
FIXED = CALC.replace("a - b", "a + b")


def unit_tests(**checks):
    """Returns a unittest module with one test for each keyword, whose value is the test's body."""
    methods = "".join(
        f"    def {name}(self):\n{textwrap.indent(textwrap.dedent(body).strip(), ' ' * 8)}\n\n"
        for name, body in checks.items()
    )
    return f"import os, time, unittest\n\nimport calc\n\n\nclass T(unittest.TestCase):\n{methods}"


def inside(folder, files):
    return {f"{folder}/{name}": text for name, text in files.items()}


def workflow(**jobs):
    """Returns a GitHub Actions workflow that has these jobs, as a file for `Repo`."""
    jobs = {name: {"runs-on": "ubuntu-latest", **job} for name, job in jobs.items()}
    return {".github/workflows/test.yml": json.dumps({"on": "pull_request", "jobs": jobs})}


BASE = {"calc.py": CALC, "tests/test_same.py": unit_tests(test_same="assert calc.same(1) == 1")}
FIX = {"calc.py": FIXED, "tests/test_add.py": unit_tests(test_add="assert calc.add(1, 2) == 3")}


class Repo:
    """Builds a git repository with commits an hour apart, starting in June 2024, when Python 3.12 was current."""

    def __init__(self, path: Path, files=BASE):
        self.path = path
        self.clock = datetime(2024, 6, 1, tzinfo=UTC)
        path.mkdir(parents=True)
        self.git("init", "--quiet", "--initial-branch=main")
        if files:
            self.commit("Start", files)

    def git(self, *arguments, author="dev", stdin=None, **env):
        identity = {"NAME": author, "EMAIL": "dev@example.invalid", "DATE": self.clock.isoformat()}
        env = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in identity.items()} | env
        env = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", **env}
        done = subprocess.run(["git", *arguments], cwd=self.path, env=env, input=stdin, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode().strip()

    def write(self, files):
        """Writes files by name. Each value is text, bytes, or None to remove the file."""
        for name, content in files.items():
            path = self.path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.unlink()
            else:
                path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def commit(self, message, files=(), **options):
        self.clock += timedelta(hours=1)
        self.write(dict(files))
        self.git("add", "--all", "--force")
        self.git("commit", "--quiet", "--allow-empty", "--message", message, **options)
        return self.git("rev-parse", "HEAD")

    def work(self, message, name, **options):
        """Commits a new module and its test."""
        return self.commit(message, {f"{name}.py": "x = 1\n", f"tests/test_{name}.py": f"import {name}\n"}, **options)

    def branch(self, name):
        self.git("switch", "--quiet", "--create", name)

    def switch(self, name):
        self.git("switch", "--quiet", name)

    def merge(self, branch, message, into="main"):
        self.clock += timedelta(hours=1)
        self.switch(into)
        self.git("merge", "--quiet", "--no-ff", "--message", message, branch)
        return self.git("rev-parse", "HEAD")
