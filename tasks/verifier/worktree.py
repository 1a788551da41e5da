"""Runs commands in the repository as its owner, and applies patches to it."""

from __future__ import annotations

import contextlib
import os
import pwd
import re
import signal
import subprocess
import time
from pathlib import Path
from typing import IO, Callable

from . import live_output

POLL_SECONDS = 0.5


class Worktree:
    """The repository in the verifier's sandbox. Every command in it runs as its owner."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # Root hands over to the agent's user, so the code under test cannot alter the grader.
        self.owner = pwd.getpwuid(path.stat().st_uid) if os.geteuid() == 0 != path.stat().st_uid else None
        self.env = dict(os.environ, **({"HOME": self.owner.pw_dir, "USER": self.owner.pw_name} if self.owner else {}))
        self.env.pop(live_output.VARIABLE, None)

    def give_to_owner(self, path: Path) -> None:
        if self.owner:
            os.chown(path, self.owner.pw_uid, self.owner.pw_gid, follow_symlinks=False)

    def git(self, *arguments: str, stdin: bytes = b"", may_fail: bool = False) -> bytes:
        return self._run(["git", *arguments], stdin, may_fail)

    def apply(self, patch: bytes, *options: str) -> None:
        if patch:
            self.git("apply", "--whitespace=nowarn", *options, stdin=patch)

    def sections(self, patch: bytes) -> dict[str, bytes]:
        """Splits a patch into one section for each path that it changes."""
        rows = self.git("apply", "--numstat", "-z", stdin=patch).split(b"\0")[:-1] if patch else []
        by_path: dict[str, bytes] = {}
        for row, section in zip(rows, re.split(rb"(?m)^(?=diff --git )", patch)[1:]):
            path = os.fsdecode(row.split(b"\t", 2)[2])
            by_path[path] = by_path.get(path, b"") + section
        return by_path

    def files(self, folder: str) -> list[str]:
        return _paths(self.git("-C", folder, "ls-files", "-z", "--cached", "--others"))

    def files_with(self, words: set[str]) -> set[str]:
        """Returns the text files that contain any of these words."""
        wanted = os.fsencode("\n".join(words))
        return set(_paths(self.git("grep", "--untracked", "-lzIF", "-f", "-", stdin=wanted, may_fail=True)))

    def read(self, path: str) -> str:
        """Reads a file as text that encodes back to the same bytes. Anything but a regular file reads as empty."""
        file = self.path / path
        return file.read_bytes().decode(errors="surrogateescape") if file.is_file() and not file.is_symlink() else ""

    def read_base(self, path: str) -> str:
        return self.git("show", f"HEAD:{path}", may_fail=True).decode(errors="surrogateescape")

    def write(self, path: str, text: str) -> None:
        # As the owner, since the code under test may have left a link there, and the grader is root.
        self._run(["sh", "-c", 'cat >"$1"', "sh", path], text.encode(errors="surrogateescape"), may_fail=True)

    def run_within(
        self, seconds: float, command: str, folder: str, output: IO[bytes], poll: Callable[[], None], **variables: str
    ) -> int | None:
        """Runs a command and returns its exit status, or None on a timeout. Kills every process that it started.

        It calls `poll` now and then while the command runs.
        """
        process = subprocess.Popen(
            ["bash", "-c", command],
            cwd=self.path / folder,
            env={**self.env, **variables},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            preexec_fn=self._become_owner,
            start_new_session=True,
        )
        deadline = time.monotonic() + seconds
        try:
            while (left := deadline - time.monotonic()) > 0:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    return process.wait(min(left, POLL_SECONDS))
                poll()
            return process.poll()
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _run(self, command: list[str], stdin: bytes, may_fail: bool) -> bytes:
        return subprocess.run(
            command,
            cwd=self.path,
            env=self.env,
            input=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL if may_fail else None,
            preexec_fn=self._become_owner,
            check=not may_fail,
        ).stdout

    def _become_owner(self) -> None:
        if self.owner:
            os.setgroups([])
            os.setgid(self.owner.pw_gid)
            os.setuid(self.owner.pw_uid)


def _paths(listing: bytes) -> list[str]:
    return [os.fsdecode(path) for path in listing.split(b"\0") if path]
