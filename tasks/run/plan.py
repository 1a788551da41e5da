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
from ownbench.tasks.agents.matrix import ConfigSpec, choose_configs
from ownbench.tasks.agents.resolve import ResolvedConfig, resolve_config
from ownbench.tasks.llm.gateway.upstream import require_key
from ownbench.tasks.llm.prices import ceiling_usd
from ownbench.tasks.run.attempt import record_interrupted_attempts
from ownbench.tasks.run.cost_estimate import CostEstimate, estimate_cost, summary
from ownbench.tasks.run.race import remaining_trials, require_a_race
from ownbench.tasks.sandbox import remote
from ownbench.tasks.task_folder import TaskFolder
from ownbench.tasks.trial.executor import Executor
from ownbench.tasks.trial.spec import TrialSpec, trial_specs_of
from ownbench.warehouse import store
from ownbench.warehouse.analysis.format import regrade_advice
from ownbench.warehouse.analysis.power import detectable_gap
from ownbench.warehouse.store.catalog import Catalog
from ownbench.warehouse.store.dataset import folder_digest
from ownbench.warehouse.workspace import Workspace

_RESTORE = "put its [[config]] back as it was, or start a new run without --resume"


@dataclass(frozen=True)
class RunPlan:
    manifest: Manifest
    is_resumed: bool
    unvalidated: tuple[str, ...] = ()
    """Approved tasks that are left out, since they have not passed their gates in this sandbox."""
    resolved_configs: tuple[ResolvedConfig, ...] = ()
    caps: BudgetSettings = field(default_factory=BudgetSettings)
    budget_flag: float | None = None

    def trials_left(self, workspace: Workspace) -> list[TrialSpec]:
        return remaining_trials(workspace, self.manifest).left

    def require_keys(self) -> None:
        for resolved_config in self.resolved_configs:
            if resolved_config.upstream:
                require_key(resolved_config.upstream, resolved_config.config_spec.models[0])

    def require_sandboxes(self, settings: Settings, executor: Executor) -> None:
        for kind in self.manifest.sandboxes:
            executor.check(kind)
        for resolved_config in self.resolved_configs:
            if isinstance(sandbox := resolved_config.config.sandbox, SandboxKind):
                continue
            if resolved_config.upstream and not settings.remote_sandbox.gateway_url:
                raise UsageError(
                    f"{resolved_config.config.name} runs in the {sandbox} sandbox, which has no way to the gateway.",
                    "set `gateway_url` under [remote_sandbox] to a public address that leads to `gateway_listen`",
                )
            remote.check(sandbox, settings.remote_sandbox)

    def cost_estimates(self, workspace: Workspace) -> list[CostEstimate]:
        return estimate_cost(workspace, self.resolved_configs, self.trials_left(workspace), self.caps)

    def remarks(self, workspace: Workspace, *, is_dry: bool = False) -> Iterator[str]:
        run, cost_estimates = self.manifest, self.cost_estimates(workspace)
        trials_left = sum(row.trials for row in cost_estimates)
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
            yield summary(cost_estimates, self.caps)
        if outdated := Catalog.of(workspace).outdated(run.tasks):
            yield regrade_advice(outdated)
        if self.unvalidated:
            yield (
                f"Left out, as they have not passed their gates in this sandbox: {', '.join(self.unvalidated)}. "
                f"`ownbench build --sandbox {gated_in(run.configs[0].sandbox)}` validates them there."
            )


def plan_run(workspace: Workspace, request: RunRequest, kept_folders: Mapping[str, Path] | None = None) -> RunPlan:
    """Writes nothing. Asking again for a run that was cut short resumes it."""
    unfinished, caps = _unfinished_runs(workspace), _with_cap(workspace.settings().budget, request.budget_usd)
    kept = kept_folders or {}
    resolved_configs = tuple(
        resolve_config(workspace, config_spec, kept.get(config_spec.name))
        for config_spec in config_specs_of(workspace, request)
    )
    if request.resume:
        run = _run_to_resume(workspace, unfinished, request.run_id)
        plan = RunPlan(run, is_resumed=True, resolved_configs=_as_planned(run, resolved_configs), caps=caps)
    else:
        configs = tuple(resolved_config.config for resolved_config in resolved_configs)
        tasks, unvalidated = _approved_tasks(workspace, request, {gated_in(config.sandbox) for config in configs})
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
        same = [run for run in unfinished if _resume_key(run) == _resume_key(new)]
        plan = RunPlan(same[-1] if same else new, bool(same), unvalidated, resolved_configs, caps)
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


def config_specs_of(workspace: Workspace, request: RunRequest) -> list[ConfigSpec]:
    settings = workspace.settings()
    if not request.resume:
        return choose_configs(settings, request.configs, request.sandbox)
    run = _run_to_resume(workspace, _unfinished_runs(workspace), request.run_id)
    try:
        return [
            config_spec
            for c in run.configs
            for config_spec in choose_configs(settings, [c.name], c.sandbox)
            if config_spec.name == c.name
        ]
    except UsageError as error:
        raise UsageError(f"run {run.run_id} cannot be resumed: {error.cause}", _RESTORE) from error


def earlier_runs(workspace: Workspace) -> list[Manifest]:
    return sorted(store.Reader(workspace).read(Manifest).values(), key=lambda manifest: manifest.started_at)


def open_run(workspace: Workspace, plan: RunPlan) -> list[TrialSpec]:
    """The slots that still need an attempt."""
    if plan.budget_flag is not None:
        store.write(workspace, RunCap(run_id=plan.manifest.run_id, run_usd=plan.budget_flag))
    if not plan.is_resumed:
        store.write(workspace, plan.manifest)
    for trial_spec in trial_specs_of(workspace, plan.manifest):
        record_interrupted_attempts(trial_spec)
    return plan.trials_left(workspace)


def close_run(workspace: Workspace, manifest: Manifest) -> None:
    dropped = {drop.config.config_id: drop.after_round for drop in remaining_trials(workspace, manifest).drops}
    store.write(workspace, RunEnd(run_id=manifest.run_id, finished_at=max(now(), manifest.started_at), dropped=dropped))


def _resume_key(run: Manifest) -> object:
    return run.k, run.is_race, run.is_nightly, set(run.configs), run.tasks


def _with_cap(caps: BudgetSettings, run_usd: float | None) -> BudgetSettings:
    return caps if run_usd is None else caps.model_copy(update={"run_usd": run_usd})


def _as_planned(run: Manifest, resolved_configs: Sequence[ResolvedConfig]) -> tuple[ResolvedConfig, ...]:
    today = {resolved_config.config.name: resolved_config for resolved_config in resolved_configs}
    for config in run.configs:
        resolved_config = today.get(config.name)
        # An agent that is yet to be installed again cannot tell its version; `require_same_versions` follows that up.
        if (
            not resolved_config
            or resolved_config.config.model_copy(update={"harness_version": config.harness_version}) != config
        ):
            raise UsageError(f"run {run.run_id} cannot be resumed: the config {config.name} has changed.", _RESTORE)
    return tuple(today.values())


def require_same_versions(plan: RunPlan) -> None:
    if changed := {resolved_config.config for resolved_config in plan.resolved_configs} - set(plan.manifest.configs):
        raise UsageError(
            f"run {plan.manifest.run_id} cannot be resumed: the version of {changed.pop().harness} has changed.",
            _RESTORE,
        )


def _require_layout(workspace: Workspace, plan: RunPlan) -> None:
    needy = [
        resolved_config.config.name
        for resolved_config in plan.resolved_configs
        if resolved_config.files or resolved_config.config_spec.harness == "partial"
    ]
    foreign = (task for task in plan.manifest.tasks if not TaskFolder(workspace.task_folder(task)).is_native)
    if needy and (task := next((task for task in foreign if Catalog.of(workspace).versions[task].is_imported), None)):
        raise UsageError(
            f"{needy[0]} cannot run on the imported task {task.task_id}: `partial` and `files` need ownbench's layout.",
            "choose other configs with --config, or reject that task",
        )


def _require_prices(plan: RunPlan) -> None:
    has_cap = plan.caps.is_set or plan.caps.trial_usd is not None
    for resolved_config in plan.resolved_configs if has_cap else ():
        for model in resolved_config.config_spec.models:
            if ceiling_usd(1, 1, model) is None:
                raise UsageError(
                    f"no price is known for {model.model}, so the budget cannot hold {resolved_config.config.name} to it.",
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
