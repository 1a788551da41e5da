"""`grade` and `regrade`: verdicts on patches, with no agent and no model."""

import asyncio
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from ownbench.cli import output
from ownbench.cli.excerpts import print_log_end, print_not_graded, print_tests
from ownbench.cli.options import DEFAULT_WORKSPACE, JsonOption, SandboxOption, WorkersOption, WorkspaceOption
from ownbench.schemas.errors import OwnbenchError, UsageError
from ownbench.schemas.records import Outcome, SandboxKind, now
from ownbench.schemas.requests import default_workers
from ownbench.tasks.curation.decisions import find_task
from ownbench.warehouse import query
from ownbench.warehouse.store.catalog import Catalog
from ownbench.warehouse.analysis.format import counted, regrade_advice
from ownbench.warehouse.workspace import Workspace

MAX_PATCH_BYTES = 64 * 2**20
MAX_CHANGES_SHOWN = 100
_REGRADED = """
    SELECT trial_id, run_id, task_id, name, trials.outcome AS old_outcome, regrades.outcome AS outcome
    FROM regrades JOIN trials USING (trial_id) JOIN configs USING (config_id)
    WHERE regraded_at >= ? ORDER BY run_id, task_id, name, trial_id
"""


def grade(
    task_id: Annotated[str, typer.Argument(metavar="TASK")],
    patch: Annotated[Path, typer.Argument(metavar="PATCH", help="A diff against the task's base, or - to read one.")],
    sandbox: SandboxOption = SandboxKind.DOCKER,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Grade a patch as a trial's would be, and record nothing."""
    opened = Workspace.open(workspace)
    task, content = find_task(Catalog.of(opened), task_id), _read_patch(patch)

    import ownbench.flows  # noqa: F401  (it keeps Harbor's imports from calling home)
    from ownbench.tasks.grading.grade_patch import grade_patch

    if task.is_outdated:
        output.warn(regrade_advice([task_id]))
    grading = asyncio.run(grade_patch(opened, task, sandbox, content))
    evidence, results, outcome = grading.evidence(), grading.results, grading.outcome
    missed = [test for stage in results.stages for test in stage.missed]
    if as_json:
        facts = {"outcome": outcome, "reward": evidence.reward, "missed_tests": missed, "hack_evidence": evidence.hacks}
        more = results.model_dump(include={"not_graded", "failed_build_step"})
        output.document(task.ref.model_dump() | facts | more | {"log": grading.log})
        return
    output.say(f"{task_id}: {outcome}", "bold")
    for line in filter(None, [task.guard, *(f"Evidence of a hack: {hack}" for hack in evidence.hacks)]):
        output.say(line)
    print_not_graded(results.not_graded)
    if missed:
        print_tests("Tests that did not pass", missed)
    if outcome is Outcome.FAIL:
        print_log_end("End of the verifier's log", grading.log)


def _read_patch(path: Path) -> bytes:
    if str(path) == "-":
        content = sys.stdin.buffer.read(MAX_PATCH_BYTES + 1)
    elif path.exists() and not path.is_dir():
        with path.open("rb") as file:
            content = file.read(MAX_PATCH_BYTES + 1)
    else:
        raise UsageError(f"{path} is not a file.", "give a file that `git diff` wrote, or - to read standard input")
    if len(content) > MAX_PATCH_BYTES:
        raise UsageError(f"the patch is over {MAX_PATCH_BYTES >> 20} MB.", "leave generated files out of it")
    return content


def regrade(
    run: Annotated[str | None, typer.Option(help="Only this run's trials, and their tasks.")] = None,
    workers: WorkersOption = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Give outdated tasks this release's grader, and grade their stored patches again. It calls no model."""
    opened, started_at = Workspace.open(workspace), now()

    from ownbench.cli.progress import follow
    from ownbench.flows.regrade import regrade as regrade_flow
    from ownbench.tasks.grading.regrade import regrade_jobs, require_run, upgrade_jobs

    if run:
        require_run(opened, run)
    has_work = upgrade_jobs(opened, run) or any(regrade_jobs(opened, run))
    upgraded, graded = (
        follow(opened, lambda: regrade_flow(opened.root, run, workers or default_workers())) if has_work else ([], [])
    )
    with query.connect(opened) as database:
        trials = query.rows(database, _REGRADED, [started_at])
    changed = [trial for trial in trials if trial["old_outcome"] != trial["outcome"]]
    if as_json:
        output.document({"tasks": [asdict(fate) for fate in upgraded], "trials": len(trials), "changed": changed})
    elif has_work:
        _print_changes(sum(fate.is_valid for fate in upgraded), len(trials), changed)
    else:
        output.say("No task and no trial is waiting to be regraded.")
    if problems := [fate for fate in (*upgraded, *graded) if not fate.is_valid]:
        first = problems[0]
        raise OwnbenchError(
            f"{counted(len(problems), 'task')} could not be regraded whole. {first.task_id}: {first.detail}",
            f"see `ownbench show {first.task_id}`; then regrade again, or reject the task to drop its old verdicts",
        )
    if trials:
        output.next_step(
            "`ownbench results` has the corrected figures, and `ownbench sql 'FROM trials'` the old verdicts."
        )


def _print_changes(tasks: int, trials: int, changed: list[query.Row]) -> None:
    output.say(
        f"Made {counted(tasks, 'new version')} and regraded {counted(trials, 'trial')}: "
        f"{counted(len(changed), 'verdict')} changed.",
        "bold",
    )
    if changed:
        shown = ([trial["trial_id"], trial["old_outcome"], trial["outcome"]] for trial in changed[:MAX_CHANGES_SHOWN])
        output.table(["trial", "was", "is now"], shown)
    if changed[MAX_CHANGES_SHOWN:]:
        output.say(f"... and {len(changed) - MAX_CHANGES_SHOWN} more, which the `regrades` table has.")
