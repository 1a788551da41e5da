"""The git remote and the config's files in an agent's sandbox, and what became of its pushes."""

import json
import shutil
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harbor.environments.base import BaseEnvironment

from ownbench.schemas.records import Frozen
from ownbench.tasks.runtime.templating import render
from ownbench.tasks.sandbox.environment import Sandbox
from ownbench.tasks.sandbox.limits import MAX_OUTPUT_BYTES, note_limits, output_was_cut
from ownbench.tasks.task_folder import AGENT_USER

PRIVATE = "/opt/ownbench"
SCRIPTS = f"{PRIVATE}/git_remote"
COLLECTOR = "project/collect.sh"
NOTES = "remote"
SCRIPT_SECONDS = 300
HUNG = "it hung for 15 s"


class RemoteSetupError(Exception):
    """The sandbox could not be given its remote or the config's files."""


class Push(Frozen):
    seconds: float | None = None
    error: str | None = None


async def open_remote(sandbox: BaseEnvironment, files: Mapping[str, bytes | None], scratch: Path) -> None:
    staged = scratch / "private" / "git_remote"
    shutil.copytree(Path(__file__).parent, staged, ignore=shutil.ignore_patterns("__*"))
    # A task that an earlier release built has an older collector, which would miss work left on a branch.
    (staged.parent / "project").mkdir()
    (staged.parent / COLLECTOR).write_text(render("ownbench.tasks.build", f"environment/{COLLECTOR}.j2"), "utf-8")
    (staged / "paths").write_text("".join(f"{path}\n" for path in files), encoding="utf-8")
    for path, content in files.items():
        if content is not None:
            (staged / "files" / path).parent.mkdir(parents=True, exist_ok=True)
            (staged / "files" / path).write_bytes(content)
    await sandbox.upload_dir(staged.parent, PRIVATE)
    if not isinstance(sandbox, Sandbox):  # ownbench's own see to this as they start
        readable = f"chmod a+rX {PRIVATE} && chmod -R a+rX {SCRIPTS}"
        await sandbox.exec(f"install -d -m 777 /logs/{NOTES} && {readable}", user="root")
    done = await sandbox.exec(f"bash {SCRIPTS}/open.sh", user=AGENT_USER, timeout_sec=SCRIPT_SECONDS)
    if done.return_code:
        raise RemoteSetupError(done.stderr)


async def close_remote(sandbox: BaseEnvironment, trial_folder: Path, *, keep_bundle: bool) -> tuple[Push, ...]:
    command = f"bash {SCRIPTS}/close.sh {MAX_OUTPUT_BYTES} {'--bundle' if keep_bundle else ''}"
    done = await sandbox.exec(command, user=AGENT_USER, timeout_sec=SCRIPT_SECONDS)
    cut = [line for line in (done.stdout or "").splitlines() if line.startswith("/logs/")]
    note_limits(trial_folder, map(output_was_cut, cut))
    await sandbox.download_dir(f"/logs/{NOTES}", trial_folder / NOTES)
    trace = trial_folder / NOTES / "pushes.jsonl"
    return read_pushes(trace.read_bytes()) if trace.is_file() else ()


def has_pushed(trial_folder: Path) -> bool:
    reflog = trial_folder / NOTES / "reflog.txt"
    return reflog.is_file() and reflog.stat().st_size > 0


def read_pushes(trace: bytes) -> tuple[Push, ...]:
    """From git's own trace, in which a child's id starts with its parent's."""
    by_process: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for line in trace.splitlines():
        try:
            event = json.loads(line)
            by_process[str(event["sid"])].append(event)
        except (ValueError, LookupError, TypeError, RecursionError):
            continue  # cut short by a kill
    pushes = []
    for process, own in by_process.items():
        if any(event.get("event") == "cmd_name" and event.get("name") == "push" for event in own):
            family = [event for sid, events in by_process.items() if sid.startswith(f"{process}/") for event in events]
            if _is_the_agents(own):
                pushes.append(_push(own, family))
    return tuple(pushes)


def _is_the_agents(events: list[dict[str, Any]]) -> bool:
    """A project's tests may push too, between repositories of their own."""
    return any(
        str(event.get("worktree")).endswith("/repo") or "/origin.git" in str(event.get("argv")) for event in events
    )


def _push(own: list[dict[str, Any]], children: list[dict[str, Any]]) -> Push:
    end = next((event for event in own if event.get("event") in ("exit", "signal")), {})
    seconds = round(min(abs(elapsed), 1e9), 3) if isinstance(elapsed := end.get("t_abs"), float) else None
    if end.get("code") == 0:
        return Push(seconds=seconds)
    if any(event.get("event") == "hung" for event in own):
        return Push(seconds=seconds, error=HUNG)
    # The remote's words come first, since they give the cause.
    said = (str(event.get("msg")) for event in (*children, *own) if event.get("event") == "error")
    error = " ".join("; ".join(dict.fromkeys(said)).split())[:300].encode(errors="replace").decode()
    return Push(seconds=seconds, error=error or "it was interrupted")
