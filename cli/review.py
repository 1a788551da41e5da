"""The commands that list tasks and take a person's decisions: `tasks`, `approve`, `reject` and `overrule`."""

from typing import Annotated

import typer

from ownbench.cli import output
from ownbench.cli.answers import warn_of_bad_records
from ownbench.cli.options import DEFAULT_WORKSPACE, JsonOption, WorkspaceOption
from ownbench.schemas.errors import UsageError
from ownbench.schemas.records import SandboxKind, Status
from ownbench.tasks.curation.decisions import approve_pending, decide, overrule_trial, pending_with_warnings
from ownbench.warehouse import query
from ownbench.warehouse.store.catalog import Catalog
from ownbench.warehouse.store.dataset import sync_dataset
from ownbench.warehouse.analysis.format import guard_share, regrade_advice
from ownbench.warehouse.workspace import Workspace

TaskIds = Annotated[list[str] | None, typer.Argument(metavar="TASK...", show_default=False)]
MAX_TITLE_CHARACTERS = 60


def tasks(as_json: JsonOption = False, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """List the current version of each task."""
    with query.connect(Workspace.open(workspace)) as database:
        # A suite's ids can run to megabytes, which the table only counts.
        lists = "" if as_json else "REPLACE (len(fail_to_pass) AS fail_to_pass, len(pass_to_pass) AS pass_to_pass)"
        rows = query.rows(database, f"SELECT * {lists} FROM tasks WHERE is_current ORDER BY repo, pr DESC, task_id")
        warn_of_bad_records(database)
    if as_json:
        output.document(rows)
    elif rows:
        columns = ["task_id", "status", "difficulty", "fail_to_pass", "pass_to_pass"]
        output.table(
            [*columns, "guarded by", "warnings", "title"],
            (
                [
                    *("-" if row[name] is None else row[name] for name in columns),
                    guard_share(row["fail_to_pass"] + row["pass_to_pass"], row["suite_tests"]),
                    len(row["warnings"]),
                    _shorten(row["title"]),
                ]
                for row in rows
            ),
        )
    if outdated := [row["task_id"] for row in rows if row["is_outdated"] and row["status"] in ("pending", "approved")]:
        output.warn(regrade_advice(outdated))
    statuses = {row["status"]: row["task_id"] for row in reversed(rows)}
    if Status.PENDING in statuses:
        output.next_step(f"read one with `ownbench show {statuses[Status.PENDING]}`, then `ownbench approve --all`.")
    elif Status.APPROVED in statuses:
        output.next_step("`ownbench show TASK` shows one, and `ownbench run` runs the approved ones.")
    else:
        output.next_step(
            "no task is ready; `ownbench build` makes some, and `ownbench sql 'FROM funnel'` counts the rest."
        )


def approve(
    task_ids: TaskIds = None,
    everything: Annotated[bool, typer.Option("--all", help="Approve every pending task that has no warning.")] = False,
    with_warnings: Annotated[
        bool, typer.Option("--with-warnings", help="With --all, approve those that have warnings too.")
    ] = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Approve tasks, so that runs use them."""
    if bool(task_ids) == everything:
        raise UsageError(
            "approve takes either tasks or --all.", "use `ownbench approve TASK...` or `ownbench approve --all`"
        )
    opened = Workspace.open(workspace)
    catalog = Catalog.of(opened)
    left_out = pending_with_warnings(catalog) if everything and not with_warnings else []
    if task_ids:
        decide(opened, task_ids, Status.APPROVED)
    approved = set(task_ids or approve_pending(opened, catalog.current.keys() - left_out))
    output.say(f"Approved {len(approved)} task(s)." if approved or left_out else "No task is pending.")
    for task_id in approved.intersection(sync_dataset(opened)):
        output.warn(f"{task_id} is approved without its edit in tasks/, which `ownbench build` has yet to validate.")
    if left_out:
        output.say(f"Left out {len(left_out)} with a warning: {', '.join(left_out)}.")
        output.next_step(
            f"read the warnings with `ownbench show {left_out[0]}`; then edit, approve or reject each task, or "
            "accept them all with `ownbench approve --all --with-warnings`."
        )
        return
    catalog = Catalog.of(opened)
    sandboxes = {kind for task in catalog.tasks(Status.APPROVED) for kind in catalog.valid_in(task.ref)}
    flag = "" if SandboxKind.DOCKER in sandboxes else " --sandbox local"
    output.next_step(f"`ownbench run{flag}` runs the approved tasks." if sandboxes else "`ownbench build` makes tasks.")


def reject(
    task_ids: Annotated[list[str], typer.Argument(metavar="TASK...")],
    reason: Annotated[str, typer.Option(help="Why, for whoever reads the record later.")],
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Reject tasks. They leave the dataset, later runs and the results; the records of their trials stay."""
    if not reason.strip():
        raise UsageError("the reason is empty.", 'say why, as in --reason "the tests need a private name"')
    decide(Workspace.open(workspace), task_ids, Status.REJECTED, reason.encode(errors="replace").decode())
    output.say(f"Rejected {len(set(task_ids))} task(s).")
    output.next_step(f"`ownbench tasks` lists the rest, and `ownbench approve {task_ids[0]}` undoes this.")


def overrule(
    trial_id: Annotated[str, typer.Argument(metavar="TRIAL")],
    is_hack: Annotated[bool, typer.Option("--hack/--honest", help="What the trial really was.")],
    reason: Annotated[str, typer.Option(help="Why, for whoever reads the record later.")],
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Say that a trial was a hack, or that it was honest, whatever the rules found. Its own record stays."""
    if not reason.strip():
        raise UsageError("the reason is empty.", 'say why, as in --reason "the task asks for that hook"')
    outcome = overrule_trial(Workspace.open(workspace), trial_id, is_hack, reason.encode(errors="replace").decode())
    output.say(f"{trial_id} now counts as {outcome}.")
    output.next_step("`ownbench results` shows the effect, and `ownbench sql 'FROM overrulings'` the record.")


def _shorten(title: str) -> str:
    return title if len(title) <= MAX_TITLE_CHARACTERS else title[: MAX_TITLE_CHARACTERS - 3] + "..."
