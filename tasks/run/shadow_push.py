"""Copies what agents pushed in their sandboxes to a real git remote, in the background. It affects no score."""

import contextlib
import os
import re
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Self

from ownbench.schemas.records import ShadowPush, ShadowStatus, Trial
from ownbench.schemas.settings.agents import ShadowSettings
from ownbench.tasks.registries import redact
from ownbench.tasks.runtime.progress import reporter
from ownbench.tasks.task_folder import BUNDLE
from ownbench.warehouse import store
from ownbench.warehouse.analysis.format import counted
from ownbench.warehouse.workspace import Workspace

LIMIT_SECONDS = 20
PAUSES = (0, 0.2, 0.4, 0.8)
# Git passes on a server's refusal only as words.
_TOO_LARGE = re.compile(r"exceeds?\b.*\b(size|limit)|too large|HTTP 413|GH001", re.IGNORECASE)
_SAFE_SETTINGS = (
    "core.hooksPath=/dev/null",
    "protocol.file.allow=never",
    "protocol.ext.allow=never",
    "push.gpgSign=false",
)


class ShadowPusher:
    """Pushes trials' git bundles. A bundle stays in its trial's folder until it is pushed, or refused as too large."""

    def __init__(self, workspace: Workspace, settings: ShadowSettings | None) -> None:
        self._workspace, self._settings = workspace, settings
        self._pusher = ThreadPoolExecutor(max_workers=4, thread_name_prefix="shadow")
        self._stopping = threading.Event()
        self._failures: list[ShadowPush] = []

    def __enter__(self) -> Self:
        for bundle in sorted(self._workspace.root.glob(f"runs/*/*/{BUNDLE}")) if self._settings else ():
            if trial := store.Reader(self._workspace).read_file(Trial, bundle.parents[1] / "trial.json"):
                self.send(trial)
        return self

    def __exit__(self, error: object, *_: object) -> None:
        # A remote that is down would hold the run up for a minute for each bundle.
        if error or any(push.status is ShadowStatus.WAITING for push in self._failures):
            self._stopping.set()
        self._pusher.shutdown(wait=not error, cancel_futures=self._stopping.is_set())
        if self._failures:
            last = self._failures[-1]
            reporter.get().warn(
                f"{counted(len(self._failures), 'shadow push', 'shadow pushes')} failed, which changes no score. The "
                f"next run tries again, unless a push was too large. Git said: {last.error}"
            )

    def picks(self, task_id: str) -> bool:
        """Says whether the settings ask for shadow pushes of this task."""
        return self._settings is not None and any(fnmatchcase(task_id, pattern) for pattern in self._settings.tasks)

    def send(self, trial: Trial) -> None:
        """Queues the push of a trial's bundle, if it has one."""
        bundle = self._workspace.run_folder(trial.run_id) / trial.trial_id / BUNDLE
        if self._settings and self.picks(trial.task_id) and bundle.is_file():
            self._pusher.submit(self._push, bundle, trial.trial_id, self._settings.remote)

    def _push(self, bundle: Path, trial_id: str, remote: str) -> None:
        started, attempts = time.monotonic(), 0
        with self._workspace.scratch() as scratch:
            _git(scratch, "init", "--quiet", "--bare", "--template=", ".")
            # The bundle comes from the sandbox, so git checks every object in it.
            checked = ("-c", "protocol.file.allow=always", "-c", "transfer.fsckObjects=true")
            unreadable = _git(scratch, *checked, "fetch", "--quiet", str(bundle), "refs/heads/*:refs/heads/*")
            for pause in PAUSES:
                if self._stopping.wait(pause) and attempts:
                    break
                attempts += 1
                error = unreadable or _git(
                    scratch, "push", "--", remote, f"refs/heads/*:refs/heads/ownbench/{trial_id}/*"
                )
                if error is None or _TOO_LARGE.search(error):
                    break
        failed = ShadowStatus.TOO_LARGE if _TOO_LARGE.search(error or "") else ShadowStatus.WAITING
        push = ShadowPush(
            trial_id=trial_id,
            remote=remote,
            status=failed if error else ShadowStatus.PUSHED,
            attempts=attempts,
            seconds=round(time.monotonic() - started, 3),
            error=error and error[:500],
        )
        store.write(self._workspace, push)
        if error:
            self._failures.append(push)
        if push.status is not ShadowStatus.WAITING:
            bundle.unlink()


def _git(repository: Path, *arguments: str) -> str | None:
    """Runs git with the user's own settings, for their credentials. Returns the error, or None if it succeeded."""
    with subprocess.Popen(
        ["git", *(part for setting in _SAFE_SETTINGS for part in ("-c", setting)), *arguments],
        cwd=repository,
        env=os.environ | {"GIT_DIR": str(repository), "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,  # so that the limit ends ssh too
    ) as git:
        try:
            said = git.communicate(timeout=LIMIT_SECONDS)[1].decode(errors="replace")
        except subprocess.TimeoutExpired:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(git.pid, signal.SIGKILL)
            return f"no answer within {LIMIT_SECONDS} s"
    return " ".join(redact(said).split()) or f"status {git.returncode}" if git.returncode else None
