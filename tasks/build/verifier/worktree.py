"""Runs commands in the repository as its owner, and applies patches to it."""

from __future__ import annotations

import contextlib
import os
import pwd
import re
import signal
import subprocess
from pathlib import Path
from typing import IO


class Worktree:
    def __init__(self, path: Path) -> None:
        self.path = path
        # Root hands over to the agent's user, so the code under test cannot alter the grader.
        self.owner = pwd.getpwuid(path.stat().st_uid) if os.geteuid() == 0 != path.stat().st_uid else None
        self.env = dict(os.environ, HOME=self.owner.pw_dir, USER=self.owner.pw_name) if self.owner else None

    def give_to_owner(self, path: Path) -> None:
        if self.owner:
            os.chown(path, self.owner.pw_uid, self.owner.pw_gid)

    def git(self, *arguments: str, stdin: bytes = b"") -> bytes:
        return subprocess.run(
            ["git", *arguments],
            cwd=self.path,
            env=self.env,
            input=stdin,
            stdout=subprocess.PIPE,
            preexec_fn=self._become_owner,
            check=True,
        ).stdout

    def apply(self, patch: bytes) -> None:
        if patch:
            self.git("apply", "--whitespace=nowarn", stdin=patch)

    def without_paths(self, patch: bytes, pattern: str) -> bytes:
        if not patch:
            return patch
        sections = re.split(rb"(?m)^(?=diff --git )", patch)[1:]
        rows = self.git("apply", "--numstat", "-z", stdin=patch).split(b"\0")
        paths = [os.fsdecode(row.split(b"\t", 2)[2]) for row in rows if row]
        return b"".join(section for section, path in zip(sections, paths) if not re.search(pattern, path))

    def files(self, folder: str) -> list[str]:
        listing = self.git("-C", folder, "ls-files", "-z", "--cached", "--others")
        return [os.fsdecode(path) for path in listing.split(b"\0") if path]

    def run_within(self, seconds: float, command: str, folder: str, output: IO[bytes]) -> bool:
        """Says whether the command ended in time. Nothing that it started is left running."""
        process = subprocess.Popen(
            ["bash", "-c", command],
            cwd=self.path / folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            preexec_fn=self._become_owner,
            start_new_session=True,
        )
        try:
            process.wait(seconds)
        except subprocess.TimeoutExpired:
            return False
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        return True

    def _become_owner(self) -> None:
        if self.owner:
            os.setgroups([])
            os.setgid(self.owner.pw_gid)
            os.setuid(self.owner.pw_uid)
