"""Plans a run, or finds the one to resume."""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from ownbench.schemas.errors import OwnbenchError, UsageError
from ownbench.schemas.records import Candidate, Config, Manifest, RunEnd, SandboxKind, Status, TaskRef, now
from ownbench.schemas.requests import RunRequest
from ownbench.tasks.trial.attempt import record_interrupted_attempts
from ownbench.tasks.trial.harnesses import HARNESSES
from ownbench.tasks.trial.slots import Slot, slots_of
from ownbench.warehouse import store
from ownbench.warehouse.catalog import Catalog
from ownbench.warehouse.dataset import folder_digest
from ownbench.warehouse.workspace import Workspace


@dataclass(frozen=True)
class RunPlan:
    manifest: Manifest
    is_resumed: bool
    unproven: tuple[str, ...] = ()
    """Approved tasks that are left out, since they have not passed their gates in this sandbox."""

    def remarks(self, trials_left: int) -> Iterator[str]:
        run = self.manifest
        shape = f"{len(run.tasks)} tasks, {len(run.configs)} configs, k={run.k}"
        yield f"{'Resuming' if self.is_resumed else 'Starting'} run {run.run_id} ({shape}): {trials_left} trials to go."
        if self.unproven:
            yield (
                f"Left out, as they have not passed their gates in this sandbox: {', '.join(self.unproven)}. "
                f"`ownbench build --sandbox {run.configs[0].sandbox}` validates them there."
            )


def plan_run(workspace: Workspace, request: RunRequest) -> RunPlan:
    """Writes nothing. Asking again for a run that was cut short resumes it."""
    unfinished = _unfinished_runs(workspace)
    if request.resume:
        plan = RunPlan(_run_to_resume(workspace, unfinished, request.run_id), is_resumed=True)
    else:
        configs = _configs(request.configs, request.sandbox)
        tasks, unproven = _approved_tasks(workspace, request)
        started_at = now()
        new = Manifest(
            run_id=f"{started_at:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}",
            started_at=started_at,
            k=request.k,
            workers=request.workers,
            configs=configs,
            tasks=tasks,
            ownbench_version=version("ownbench"),
            harbor_version=version("harbor"),
        )
        same = [run for run in unfinished if (run.k, set(run.configs), run.tasks) == (new.k, set(configs), tasks)]
        plan = RunPlan(same[-1] if same else new, is_resumed=bool(same), unproven=unproven)
    _require_intact(workspace, plan.manifest.tasks)
    return plan


def open_run(workspace: Workspace, plan: RunPlan) -> list[Slot]:
    """The slots that still need an attempt."""
    if not plan.is_resumed:
        store.write(workspace, plan.manifest)
    slots = list(slots_of(workspace, plan.manifest))
    for slot in slots:
        record_interrupted_attempts(slot)
    return [slot for slot in slots if not slot.is_settled()]


def close_run(workspace: Workspace, manifest: Manifest) -> None:
    store.write(workspace, RunEnd(run_id=manifest.run_id, finished_at=max(now(), manifest.started_at)))


def _configs(names: Sequence[str], sandbox: SandboxKind) -> tuple[Config, ...]:
    if unknown := [name for name in names if name not in HARNESSES]:
        raise UsageError(f"there is no config `{unknown[0]}`.", f"choose from {', '.join(HARNESSES)}")
    return tuple(
        Config(name=name, harness=name, harness_version=HARNESSES[name].version, sandbox=sandbox)
        for name in dict.fromkeys(names or HARNESSES)
    )


def _approved_tasks(workspace: Workspace, request: RunRequest) -> tuple[tuple[TaskRef, ...], tuple[str, ...]]:
    repos, reader = workspace.settings().measured_repos, store.Reader(workspace)
    catalog = Catalog.read(reader)
    for record, problem in reader.problems.items():
        # It may be the rejection of a task, or its newest version.
        if not Path(record).match(Candidate.pattern):
            raise OwnbenchError(
                f"{workspace.root / record} cannot be read ({problem}), so it is unsure which tasks are approved.",
                "restore that file or remove it, and check `ownbench tasks`",
            )

    def chosen(status: Status) -> list[TaskRef]:
        return [
            task.ref
            for task in catalog.tasks(status)
            if (task.repo in repos if request.task_ids is None else task.task_id in request.task_ids)
        ]

    approved = chosen(Status.APPROVED)
    if not approved:
        pending = chosen(Status.PENDING)
        fix = f"approve the {len(pending)} pending with `ownbench approve --all`" if pending else "run `ownbench build`"
        raise OwnbenchError("no task is approved.", fix)
    proven = tuple(task for task in approved if request.sandbox in catalog.valid_in(task))
    if not proven:
        raise OwnbenchError(
            f"no approved task has passed its gates in the {request.sandbox} sandbox.",
            f"run `ownbench build --sandbox {request.sandbox}` first, "
            f"or use --sandbox {catalog.valid_in(approved[0])[0]}",
        )
    return proven, tuple(task.task_id for task in approved if task not in proven)


def _unfinished_runs(workspace: Workspace) -> list[Manifest]:
    reader = store.Reader(workspace)
    finished = {end.run_id for end in reader.read(RunEnd).values()}
    manifests = (manifest for manifest in reader.read(Manifest).values() if manifest.run_id not in finished)
    return sorted(manifests, key=lambda manifest: manifest.started_at)


def _run_to_resume(workspace: Workspace, unfinished: list[Manifest], run_id: str | None) -> Manifest:
    if matching := [manifest for manifest in unfinished if run_id in (None, manifest.run_id)]:
        return matching[-1]
    fix = f"the latest unfinished run is {unfinished[-1].run_id}" if unfinished else "start one with `ownbench run`"
    raise UsageError(f"there is no unfinished run{f' {run_id}' if run_id else ''} to resume.", fix)


def _require_intact(workspace: Workspace, tasks: Sequence[TaskRef]) -> None:
    for task in tasks:
        if folder_digest(folder := workspace.task_folder(task)) != task.task_digest:
            raise OwnbenchError(
                f"the files of {task.task_id} in {folder} are not the ones that were validated.",
                "remove that folder, and run `ownbench build` to make it again",
            )
