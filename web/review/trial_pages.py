"""Serves the pages of runs, finished or not, and of their trials, alone or side by side."""

from collections import Counter, defaultdict
from typing import Any

from fastapi import APIRouter
from fastapi.responses import HTMLResponse, RedirectResponse

from ownbench.schemas.errors import UsageError
from ownbench.tasks.curation.decisions import overrule_trial
from ownbench.tasks.curation.details import find_trial, trial_files, trial_folder, verifier_log
from ownbench.tasks.trial.transcript import read_steps
from ownbench.warehouse import query, read_sql
from ownbench.warehouse.workspace import Workspace
from ownbench.web.review.pages import CurrentWorkspace, FormField, page, redirect

MAX_MARKS = 10_000
MAX_LISTED = 200
_RUNS, _TRIALS = read_sql("runs", __package__), read_sql("trials", __package__)
router = APIRouter()


@router.get("/runs")
def runs(workspace: CurrentWorkspace) -> HTMLResponse:
    with query.connect(workspace) as database:
        return page("runs", runs=query.rows(database, _RUNS, [None])[:MAX_LISTED])


@router.get("/runs/{run_id:path}")
def run_page(workspace: CurrentWorkspace, run_id: str) -> HTMLResponse:
    with query.connect(workspace) as database:
        found = query.rows(database, _RUNS, [run_id])
        trials = query.rows(database, _TRIALS, [run_id, None, None, MAX_MARKS])
    if not found:
        raise UsageError(f"there is no run {run_id}.", "choose a run from the Runs page")
    cells: dict[str, dict[str, list[query.Row]]] = defaultdict(lambda: defaultdict(list))
    name_counts = Counter(name for name, _ in {(trial["name"], trial["config_id"]) for trial in trials})
    for trial in trials:
        if name_counts[trial["name"]] > 1:
            trial["name"] += f" ({trial['config_id']})"
        cells[trial["task_id"]][trial["name"]].append(trial)
    begun = workspace.run_folder(run_id).glob("*/") if found[0]["finished_at"] is None else ()
    return page(
        "run",
        run=found[0],
        cells=cells,
        names=sorted({trial["name"] for trial in trials}),
        is_truncated=len(trials) == MAX_MARKS,
        under_way=sorted(folder.name for folder in begun if not (folder / "trial.json").exists()),
    )


@router.get("/trials/{trial_id:path}")
def trial_page(workspace: CurrentWorkspace, trial_id: str, beside: str = "") -> HTMLResponse:
    shown = [_trial_details(workspace, name) for name in (trial_id, beside) if name]
    with query.connect(workspace) as database:
        others = query.rows(database, _TRIALS, [None, shown[0]["task_id"], trial_id, MAX_LISTED])
    return page("trial", shown=shown, others=others, beside=beside)


@router.post("/overrulings")
def overrule(
    workspace: CurrentWorkspace, trial_id: FormField, verdict: FormField, reason: FormField = ""
) -> RedirectResponse:
    if verdict not in ("hack", "honest") or not reason.strip():
        raise UsageError("an overruling needs a verdict and a reason.", "go back, and give both")
    overrule_trial(workspace, trial_id, verdict == "hack", reason.strip())
    return redirect("trials", trial_id)


def _trial_details(workspace: Workspace, trial_id: str) -> dict[str, Any]:
    with query.connect(workspace) as database:
        trial = find_trial(database, trial_id)
    if trial is None:
        raise UsageError(f"there is no trial {trial_id}.", "choose a trial from a run's page")
    folder = trial_folder(workspace, trial)
    files = trial_files(folder, trial["regrade_results"])
    return trial | files | {"steps": read_steps(folder), "log": verifier_log(workspace, trial)}
