"""All that is kept on one task or one trial, for `show` and for the pages."""

import json
from pathlib import Path
from typing import Any
from urllib.parse import quote

import duckdb

from ownbench.schemas.records import TaskVersion, Trial
from ownbench.tasks.runtime.text import read_text
from ownbench.tasks.task_folder import KEPT_LEFT_OUT, KEPT_PATCH, TEST_RESULTS, TaskFolder, left_out_in
from ownbench.warehouse import query
from ownbench.warehouse.query import Row
from ownbench.warehouse.store.catalog import Catalog
from ownbench.warehouse.store.run_files import is_expired
from ownbench.warehouse.workspace import Workspace

_TRIAL = """
    SELECT regraded_trials.*, name, sandbox, score_of(judged.outcome) AS score, judged.outcome AS final_outcome,
        trials.outcome AS first_outcome, regraded_at, log AS regrade_log, results AS regrade_results
    FROM regraded_trials JOIN configs USING (config_id) JOIN judged_trials AS judged USING (trial_id)
    JOIN trials USING (trial_id) LEFT JOIN regrades USING (trial_id)
    WHERE trial_id = ? ORDER BY regraded_at DESC LIMIT 1
"""


def task_details(workspace: Workspace, catalog: Catalog, task: TaskVersion) -> dict[str, Any]:
    folder, editable = TaskFolder(workspace.task_folder(task.ref)), workspace.dataset / task.task_id
    validations = catalog.validations_of(task.ref)
    authoring, review = catalog.authoring(task.ref), catalog.reviews.get(task.ref)
    return task.model_dump() | {
        "status": catalog.status(task.ref),
        "reason": catalog.reason(task.ref),
        "guard": task.guard,
        "is_outdated": task.is_outdated,
        "warnings": catalog.warnings(task.ref),
        "folder": folder.path,
        "editable_folder": editable if editable.is_dir() else None,
        "instruction": read_text(folder.instruction),
        "dockerfile": read_text(folder.environment / "Dockerfile"),
        "test_commands": test_commands(folder),
        "hidden_tests": read_text(folder.hidden_tests),
        "reference": read_text(folder.reference),
        "gates": [{"sandbox": found.sandbox, **gate.model_dump()} for found in validations for gate in found.gates],
        "left_out": {test: why for found in validations for test, why in found.left_out.items()},
        "authoring": authoring and authoring.model_dump(),
        "review": catalog.opinion(task.ref),
        "model_review": review and review.model_dump(),
    }


def test_commands(folder: TaskFolder) -> dict[str, str]:
    try:
        return {suite.project: suite.command for suite in folder.plan().suites}
    except (OSError, ValueError):
        # An edit can break the plan, and the rest of the task is then all the more worth seeing.
        return {}


def find_trial(database: duckdb.DuckDBPyConnection, trial_id: str) -> Row | None:
    """As any regrade has it, with its config's name, its first outcome, and its outcome after any overruling."""
    found = query.rows(database, _TRIAL, [trial_id])
    verdicts = query.rows(database, "FROM overrulings WHERE trial_id = ? ORDER BY overruled_at", [trial_id])
    return found[0] | {"overrulings": verdicts} if found else None


def trial_folder(workspace: Workspace, trial: Row) -> Path:
    # The ids of an imported trial are any text, and must lead nowhere else.
    run, name = (quote(trial[key], safe="")[:250].lstrip(".") or "-" for key in ("run_id", "trial_id"))
    return workspace.run_folder(run) / name


def stored_files(folder: Path) -> dict[str, bytes]:
    """An attempt's patch and test results, by their path in its folder. They outlast the retention period."""
    if is_expired(folder.parent):
        from ownbench.warehouse.load.compaction import kept_files  # Polars is slow to import

        return kept_files(folder)
    names = (KEPT_PATCH, KEPT_LEFT_OUT, TEST_RESULTS)
    return {name: (folder / name).read_bytes() for name in names if (folder / name).is_file()}


def trial_files(folder: Path, regrade_results: str | None = None) -> dict[str, Any]:
    """`regrade_results` is a file in the workspace that takes the place of the attempt's own results."""
    files = stored_files(folder)
    text = read_text(folder.parents[2] / regrade_results) if regrade_results else files.get(TEST_RESULTS)
    # Only ownbench's own tasks leave a patch, and another's results.json may be anything.
    results = json.loads(text or "{}") if KEPT_PATCH in files else {}
    return {
        "folder": folder,
        "has_expired": is_expired(folder.parent),
        "patch": files.get(KEPT_PATCH, b"").decode(errors="replace"),
        "not_graded": left_out_in(files.get(KEPT_LEFT_OUT, b"")) | results.get("not_graded", {}),
        "failed_build_step": results.get("failed_build_step"),
        "missed_tests": [test for stage in results.get("stages", []) for test in stage["missed"]],
        "refusals": json.loads(read_text(folder / "witness.json") or "{}").get("refusals", []),
    }


def verifier_log(workspace: Workspace, trial: Row) -> str:
    own = trial_folder(workspace, trial) / "verifier" / "test-stdout.txt"
    return read_text(workspace.root / trial["regrade_log"] if trial["regrade_log"] else own)


def trial_log_line(trial: Trial, folder: Path) -> str:
    """For an operator's log. It holds none of the code and none of the transcript."""
    missed = trial_files(folder)["missed_tests"]
    cost = "an unknown cost" if trial.cost_usd is None else f"${trial.cost_usd:.4f}"
    lines = (
        f"{trial.trial_id}: {trial.outcome}",
        trial.agent_seconds is not None and f"The agent worked for {trial.agent_seconds:.1f} s, at {cost}.",
        trial.answering_model and f"{trial.answering_model} answered.",
        trial.error and f"Error: {trial.error}",
        missed and f"{len(missed)} expected test(s) did not pass, such as {missed[0][:200]}.",
        f"`ownbench show {trial.trial_id}` has the rest.",
    )
    return "\n".join(map(str, filter(None, lines)))
