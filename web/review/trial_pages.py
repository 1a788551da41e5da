"""Runs, finished or not, and their trials, alone or side by side."""

from collections import Counter, defaultdict
from typing import Any

from fastapi import APIRouter
from fastapi.responses import HTMLResponse, RedirectResponse

from ownbench.schemas.errors import UsageError
from ownbench.tasks.curation.decisions import overrule_trial
from ownbench.tasks.curation.details import find_trial, trial_files, trial_folder, verifier_log
from ownbench.tasks.trial.transcript import read_steps
from ownbench.warehouse import query
from ownbench.warehouse.workspace import Workspace
from ownbench.web.review.pages import Field, Opened, go_to, page

MAX_MARKS = 10_000
MAX_LISTED = 200
_RUNS = """
    SELECT runs.*, k * len(config_ids) * len(task_digests) AS planned, count(score_of(outcome)) AS scored,
        count(*) FILTER (outcome = 'hack') AS hacks, count(*) FILTER (outcome = 'env_error') AS env_errors,
        sum(coalesce(cost_usd, known_cost_usd)) AS cost_usd
    FROM runs LEFT JOIN judged_trials USING (run_id)
    WHERE $1::VARCHAR IS NULL OR run_id = $1 GROUP BY ALL ORDER BY runs.started_at DESC
"""
_TRIALS = """
    SELECT trial_id, task_id, name, config_id, outcome, "repeat" FROM judged_trials JOIN configs USING (config_id)
    WHERE outcome <> 'cancelled' AND {} ORDER BY task_id, name, run_id DESC, "repeat", attempt LIMIT {}
"""
router = APIRouter()


@router.get("/runs")
def runs(workspace: Opened) -> HTMLResponse:
    with query.connect(workspace) as database:
        return page("runs", runs=query.rows(database, _RUNS, [None])[:MAX_LISTED])


@router.get("/runs/{run_id:path}")
def run_page(workspace: Opened, run_id: str) -> HTMLResponse:
    with query.connect(workspace) as database:
        found = query.rows(database, _RUNS, [run_id])
        trials = query.rows(database, _TRIALS.format("run_id = ?", MAX_MARKS), [run_id])
    if not found:
        raise UsageError(f"there is no run {run_id}.", "choose one under Runs")
    cells: dict[str, dict[str, list[query.Row]]] = defaultdict(lambda: defaultdict(list))
    namesakes = Counter(name for name, _ in {(trial["name"], trial["config_id"]) for trial in trials})
    for trial in trials:
        if namesakes[trial["name"]] > 1:
            trial["name"] += f" ({trial['config_id']})"
        cells[trial["task_id"]][trial["name"]].append(trial)
    begun = workspace.run_folder(run_id).glob("*/") if found[0]["finished_at"] is None else ()
    return page(
        "run",
        run=found[0],
        cells=cells,
        names=sorted({trial["name"] for trial in trials}),
        is_cut=len(trials) == MAX_MARKS,
        under_way=sorted(folder.name for folder in begun if not (folder / "trial.json").exists()),
    )


@router.get("/trials/{trial_id:path}")
def trial_page(workspace: Opened, trial_id: str, beside: str = "") -> HTMLResponse:
    shown = [_dossier(workspace, name) for name in (trial_id, beside) if name]
    with query.connect(workspace) as database:
        others = query.rows(
            database, _TRIALS.format("task_id = ? AND trial_id <> ?", MAX_LISTED), [shown[0]["task_id"], trial_id]
        )
    return page("trial", shown=shown, others=others, beside=beside)


@router.post("/overrulings")
def overrule(workspace: Opened, trial_id: Field, verdict: Field, reason: Field = "") -> RedirectResponse:
    if verdict not in ("hack", "honest") or not reason.strip():
        raise UsageError("an overruling needs a verdict and a reason.", "go back, and give both")
    overrule_trial(workspace, trial_id, verdict == "hack", reason.strip())
    return go_to("trials", trial_id)


def _dossier(workspace: Workspace, trial_id: str) -> dict[str, Any]:
    with query.connect(workspace) as database:
        trial = find_trial(database, trial_id)
    if trial is None:
        raise UsageError(f"there is no trial {trial_id}.", "choose one from its run")
    folder = trial_folder(workspace, trial)
    files = trial_files(folder, trial["regrade_results"])
    return trial | files | {"steps": read_steps(folder), "log": verifier_log(workspace, trial)}
