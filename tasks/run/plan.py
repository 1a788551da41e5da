"""Plans a run, or finds the one to resume."""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path

from ownbench.schemas.errors import OwnbenchError, UsageError
from ownbench.schemas.records import (
    IMPORTED,
    Candidate,
    Limits,
    Manifest,
    RunCap,
    RunEnd,
    SandboxKind,
    Status,
    TaskRef,
    gated_in,
    now,
)
from ownbench.schemas.requests import RunRequest
from ownbench.schemas.settings import BudgetSettings, Settings
from ownbench.tasks.task_folder import TaskFolder
from ownbench.tasks.llm.gateway.upstream import require_key
from ownbench.tasks.llm.prices import ceiling_usd
from ownbench.tasks.sandbox import remote
from ownbench.tasks.run.attempt import record_interrupted_attempts
from ownbench.tasks.agents.resolve import Contender, contender_for
from ownbench.tasks.run.cost_estimate import Forecast, forecast, summary
from ownbench.tasks.agents.matrix import Cell, choose_cells
from ownbench.tasks.run.race import progress_of, require_a_race
from ownbench.tasks.trial.spec import Slot, slots_of
from ownbench.tasks.trial.executor import Venue
from ownbench.warehouse import store
from ownbench.warehouse.store.catalog import Catalog
from ownbench.warehouse.store.dataset import folder_digest
from ownbench.warehouse.analysis.format import regrade_advice
from ownbench.warehouse.analysis.power import detectable_gap
from ownbench.warehouse.workspace import Workspace

_RESTORE = "put its [[config]] back as it was, or start a new run without --resume"


@dataclass(frozen=True)
class RunPlan:
    manifest: Manifest
    is_resumed: bool
    unproven: tuple[str, ...] = ()
    """Approved tasks that are left out, since they have not passed their gates in this sandbox."""
    contenders: tuple[Contender, ...] = ()
    caps: BudgetSettings = field(default_factory=BudgetSettings)
    budget_flag: float | None = None

    def slots_left(self, workspace: Workspace) -> list[Slot]:
        return progress_of(workspace, self.manifest).left

    def require_keys(self) -> None:
        for contender in self.contenders:
            if contender.upstream:
                require_key(contender.upstream, contender.cell.models[0])

    def require_sandboxes(self, settings: Settings, venue: Venue) -> None:
        for kind in self.manifest.sandboxes:
            venue.check(kind)
        for contender in self.contenders:
            if isinstance(sandbox := contender.config.sandbox, SandboxKind):
                continue
            if contender.upstream and not settings.remote_sandbox.gateway_url:
                raise UsageError(
                    f"{contender.config.name} runs in the {sandbox} sandbox, which has no way to the gateway.",
                    "set `gateway_url` under [remote_sandbox] to a public address that leads to `gateway_listen`",
                )
            remote.check(sandbox, settings.remote_sandbox)

    def forecasts(self, workspace: Workspace) -> list[Forecast]:
        return forecast(workspace, self.contenders, self.slots_left(workspace), self.caps)

    def remarks(self, workspace: Workspace, *, is_dry: bool = False) -> Iterator[str]:
        run, forecasts = self.manifest, self.forecasts(workspace)
        trials_left = sum(row.trials for row in forecasts)
        shape = f"{len(run.tasks)} tasks, {len(run.configs)} configs, k={run.k}"
        if is_dry:
            action = f"It would resume run {run.run_id}" if self.is_resumed else "It would start a run"
        else:
            action = f"{'Resuming' if self.is_resumed else 'Starting'} run {run.run_id}"
        yield f"{action} ({shape}): {'at most ' * run.is_race}{trials_left} trials to go."
        if is_dry:
            gap = detectable_gap(len(run.tasks), run.k)
            power = f"a gap of about {100 * gap:.0f} points four times in five" if gap else "no gap reliably"
            yield f"One task is worth {100 / len(run.tasks):.1f} points. Between two configs it would detect {power}."
        if any(config.model for config in run.configs):
            yield summary(forecasts, self.caps)
        if outdated := Catalog.of(workspace).outdated(run.tasks):
            yield regrade_advice(outdated)
        if self.unproven:
            yield (
                f"Left out, as they have not passed their gates in this sandbox: {', '.join(self.unproven)}. "
                f"`ownbench build --sandbox {gated_in(run.configs[0].sandbox)}` validates them there."
            )


def plan_run(workspace: Workspace, request: RunRequest, kept_folders: Mapping[str, Path] | None = None) -> RunPlan:
    """Writes nothing. Asking again for a run that was cut short resumes it."""
    unfinished, caps = _unfinished_runs(workspace), _with_cap(workspace.settings().budget, request.budget_usd)
    kept = kept_folders or {}
    contenders = tuple(contender_for(workspace, cell, kept.get(cell.name)) for cell in cells_of(workspace, request))
    if request.resume:
        run = _run_to_resume(workspace, unfinished, request.run_id)
        plan = RunPlan(run, is_resumed=True, contenders=_as_planned(run, contenders), caps=caps)
    else:
        configs = tuple(contender.config for contender in contenders)
        tasks, unproven = _approved_tasks(workspace, request, {gated_in(config.sandbox) for config in configs})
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
            is_race=request.race,
            is_nightly=request.is_nightly,
            limits=Limits(**caps.model_dump()),
        )
        same = [run for run in unfinished if _shape(run) == _shape(new)]
        plan = RunPlan(same[-1] if same else new, bool(same), unproven, contenders, caps)
    # A cap that was given as --budget must not lapse because a resume leaves it out.
    given = {cap.run_id: cap.run_usd for cap in store.Reader(workspace).read_log(RunCap)}
    flag = given.get(plan.manifest.run_id) if request.budget_usd is None else request.budget_usd
    plan = replace(plan, caps=_with_cap(caps, flag), budget_flag=request.budget_usd)
    _require_intact(workspace, plan.manifest.tasks)
    _require_prices(plan)
    _require_layout(workspace, plan)
    if plan.manifest.is_race:
        require_a_race(plan.manifest)
    return plan


def cells_of(workspace: Workspace, request: RunRequest) -> list[Cell]:
    settings = workspace.settings()
    if not request.resume:
        return choose_cells(settings, request.configs, request.sandbox)
    run = _run_to_resume(workspace, _unfinished_runs(workspace), request.run_id)
    try:
        return [
            cell for c in run.configs for cell in choose_cells(settings, [c.name], c.sandbox) if cell.name == c.name
        ]
    except UsageError as error:
        raise UsageError(f"run {run.run_id} cannot be resumed: {error.cause}", _RESTORE) from error


def earlier_runs(workspace: Workspace) -> list[Manifest]:
    return sorted(store.Reader(workspace).read(Manifest).values(), key=lambda manifest: manifest.started_at)


def open_run(workspace: Workspace, plan: RunPlan) -> list[Slot]:
    """The slots that still need an attempt."""
    if plan.budget_flag is not None:
        store.write(workspace, RunCap(run_id=plan.manifest.run_id, run_usd=plan.budget_flag))
    if not plan.is_resumed:
        store.write(workspace, plan.manifest)
    for slot in slots_of(workspace, plan.manifest):
        record_interrupted_attempts(slot)
    return plan.slots_left(workspace)


def close_run(workspace: Workspace, manifest: Manifest) -> None:
    dropped = {drop.config.config_id: drop.after_round for drop in progress_of(workspace, manifest).drops}
    store.write(workspace, RunEnd(run_id=manifest.run_id, finished_at=max(now(), manifest.started_at), dropped=dropped))


def _shape(run: Manifest) -> object:
    return run.k, run.is_race, run.is_nightly, set(run.configs), run.tasks


def _with_cap(caps: BudgetSettings, run_usd: float | None) -> BudgetSettings:
    return caps if run_usd is None else caps.model_copy(update={"run_usd": run_usd})


def _as_planned(run: Manifest, contenders: Sequence[Contender]) -> tuple[Contender, ...]:
    today = {contender.config.name: contender for contender in contenders}
    for config in run.configs:
        contender = today.get(config.name)
        # An agent that is yet to be installed again cannot tell its version; `require_same_versions` follows that up.
        if not contender or contender.config.model_copy(update={"harness_version": config.harness_version}) != config:
            raise UsageError(f"run {run.run_id} cannot be resumed: the config {config.name} has changed.", _RESTORE)
    return tuple(today.values())


def require_same_versions(plan: RunPlan) -> None:
    if changed := {contender.config for contender in plan.contenders} - set(plan.manifest.configs):
        raise UsageError(
            f"run {plan.manifest.run_id} cannot be resumed: the version of {changed.pop().harness} has changed.",
            _RESTORE,
        )


def _require_layout(workspace: Workspace, plan: RunPlan) -> None:
    needy = [
        contender.config.name for contender in plan.contenders if contender.files or contender.cell.harness == "partial"
    ]
    foreign = (task for task in plan.manifest.tasks if not TaskFolder(workspace.task_folder(task)).is_ownbenchs)
    if needy and (task := next((task for task in foreign if Catalog.of(workspace).versions[task].is_imported), None)):
        raise UsageError(
            f"{needy[0]} cannot run on the imported task {task.task_id}: `partial` and `files` need ownbench's layout.",
            "choose other configs with --config, or reject that task",
        )


def _require_prices(plan: RunPlan) -> None:
    has_cap = plan.caps.is_set or plan.caps.trial_usd is not None
    for contender in plan.contenders if has_cap else ():
        for model in contender.cell.models:
            if ceiling_usd(1, 1, model) is None:
                raise UsageError(
                    f"no price is known for {model.model}, so the budget cannot hold {contender.config.name} to it.",
                    "check the name, or add its prices under its [[config]] in ownbench.toml, as in "
                    "prices_per_mtok = { input_usd = 3, output_usd = 15 }",
                )


def _approved_tasks(
    workspace: Workspace, request: RunRequest, sandboxes: set[SandboxKind]
) -> tuple[tuple[TaskRef, ...], tuple[str, ...]]:
    repos, reader = (*workspace.settings().measured_repos, IMPORTED), store.Reader(workspace)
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
    proven = tuple(task for task in approved if sandboxes.issubset(catalog.valid_in(task)))
    if not proven:
        lacking = min(sandboxes.difference(catalog.valid_in(approved[0])))
        other = "".join(f", or use --sandbox {kind}" for kind in catalog.valid_in(approved[0])[:1])
        raise OwnbenchError(
            f"no approved task has passed its gates in the {lacking} sandbox.",
            f"run `ownbench build --sandbox {lacking}` first{other}",
        )
    return proven, tuple(task.task_id for task in approved if task not in proven)


def _unfinished_runs(workspace: Workspace) -> list[Manifest]:
    finished = {end.run_id for end in store.Reader(workspace).read(RunEnd).values()}
    return [manifest for manifest in earlier_runs(workspace) if manifest.run_id not in finished]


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
