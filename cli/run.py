"""`run`: trials on the approved tasks."""

import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from ownbench.cli import output
from ownbench.cli.options import (
    DEFAULT_WORKSPACE,
    AnySandboxOption,
    BudgetOption,
    JsonOption,
    RepeatsOption,
    WorkersOption,
    WorkspaceOption,
    a_budget,
)
from ownbench.cli.results import print_standings
from ownbench.schemas.errors import OwnbenchError, RunCutShortError, UsageError
from ownbench.schemas.records import SandboxKind, sandbox_named
from ownbench.schemas.requests import RunRequest
from ownbench.tasks.curation.decisions import approved_matching
from ownbench.warehouse import query
from ownbench.warehouse.analysis.power import detectable_gap
from ownbench.warehouse.store.catalog import Catalog
from ownbench.warehouse.workspace import Workspace

if TYPE_CHECKING:
    from ownbench.tasks.run.plan import RunPlan

ASK_ABOVE_USD = 20


def run(
    run_id: Annotated[str | None, typer.Argument(metavar="RUN", help="With --resume, the run to resume.")] = None,
    config: Annotated[
        list[str] | None,
        typer.Option(help="A config to run; * matches. By default those in the settings, or else the baselines."),
    ] = None,
    task: Annotated[
        list[str] | None, typer.Option(help="A task to run; * matches. By default every approved one.")
    ] = None,
    k: RepeatsOption = 5,
    budget: BudgetOption = None,
    race: Annotated[
        bool, typer.Option("--race", help="Run in rounds, and drop each config once it is clearly beaten.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the trials and the likely cost, and call nothing.")
    ] = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Finish RUN, or the latest unfinished run, as it was planned.")
    ] = False,
    yes: Annotated[
        bool,
        typer.Option("--yes", "-y", help=f"Do not ask before an uncapped run that may cost over ${ASK_ABOVE_USD}."),
    ] = False,
    sandbox: AnySandboxOption = SandboxKind.DOCKER,
    workers: WorkersOption = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Run each config k times on each approved task. Asking again for a run that was cut short resumes it."""
    from ownbench.cli.progress import follow
    from ownbench.tasks.run.plan import plan_run
    from ownbench.tasks.trial.executor import LocalExecutor

    if run_id and not resume:
        raise UsageError(
            f"`{run_id}` is taken as a run's id.", "add --resume to finish that run, or name a config with --config"
        )
    if task and resume:
        raise UsageError("a resumed run keeps its own tasks.", "leave out --task, or start a new run without --resume")
    opened = Workspace.open(workspace)
    request = RunRequest(
        task_ids=approved_matching(Catalog.of(opened), task) if task else None,
        configs=tuple(config or ()),
        k=k,
        sandbox=sandbox_named(sandbox),
        resume=resume,
        run_id=run_id,
        race=race,
        budget_usd=a_budget(budget),
    )
    request = request.model_copy(update={"workers": workers}) if workers else request
    if dry_run:
        _print_plan(opened, plan_run(opened, request), as_json=as_json)
        return
    with opened.exclusively():
        opened.require_space()
        plan = plan_run(opened, request)
        plan.require_keys()
        if (settings := opened.settings()).dask is None:
            plan.require_sandboxes(settings, LocalExecutor())
    if not (yes or plan.caps.is_set) and sys.stdin and sys.stdin.isatty() and sys.stderr.isatty():
        _confirm_cost(opened, plan)

    from ownbench.flows.run import run_trials

    try:
        finished = follow(opened, lambda: run_trials(opened.root, request))
    except RunCutShortError as error:
        print_standings(opened, [error.run_id], as_json=as_json)
        raise
    finish_run(opened, finished, as_json=as_json)
    output.next_step("`ownbench results` ranks every config, and `ownbench sql 'FROM trials'` lists the trials.")


def _confirm_cost(workspace: Workspace, plan: "RunPlan") -> None:
    from ownbench.tasks.run.cost_estimate import likely_total_usd

    if (usd := likely_total_usd(plan.cost_estimates(workspace))) <= ASK_ABOVE_USD:
        return
    if not typer.confirm(f"This run has no budget, and is likely to cost ${usd:,.2f}. Start it?", err=True):
        raise OwnbenchError("the run was not started.", "cap it with --budget USD, or start it as it is with --yes")


def _print_plan(workspace: Workspace, plan: "RunPlan", *, as_json: bool) -> None:
    from ownbench.tasks.run.cost_estimate import retired_models

    cost_estimates = plan.cost_estimates(workspace)
    if as_json:
        gap = detectable_gap(len(plan.manifest.tasks), plan.manifest.k)
        output.document([asdict(row) | {"detectable_gap": gap} for row in cost_estimates])
    else:
        output.table(
            ["config", "harness", "model", "effort", "trials", "likely cost", "from"],
            (
                [
                    *(row.name, row.harness, row.model or "-", row.effort or "-", row.trials),
                    "unknown" if row.likely_cost_usd is None else f"${row.likely_cost_usd:,.2f}",
                    row.basis,
                ]
                for row in cost_estimates
            ),
        )
        output.say()
    for remark in plan.remarks(workspace, is_dry=True):
        (output.remark if as_json else output.say)(remark)
    for warning in retired_models(plan.resolved_configs):
        output.warn(warning)
    try:
        plan.require_keys()
    except UsageError as error:
        output.warn(error.cause)
    output.next_step("nothing was called; the same command without --dry-run starts the run.")


def finish_run(workspace: Workspace, run_id: str, *, as_json: bool) -> None:
    standings = print_standings(workspace, [run_id], as_json=as_json)
    if not any(row["trials"] for row in standings):
        with query.connect(workspace) as database:
            failed = query.rows(database, "FROM trials WHERE run_id = ? AND outcome = 'env_error' LIMIT 1", [run_id])
        fix = f"see why with `ownbench show {failed[0]['trial_id']}`" if failed else "run `ownbench load` to see why"
        raise OwnbenchError("no trial could be scored.", fix)
