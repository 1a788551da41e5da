"""All that is kept on one task or one trial, for `show` and for the pages."""

import json
from pathlib import Path
from typing import Any
from urllib.parse import quote

import duckdb

from ownbench.schemas.records import TaskVersion, Trial
from ownbench.tasks.layout import KEPT_PATCH, TEST_RESULTS, TaskFolder
from ownbench.warehouse import query
from ownbench.warehouse.catalog import Catalog
from ownbench.warehouse.query import Row
from ownbench.warehouse.run_files import is_expired
from ownbench.warehouse.workspace import Workspace


def task_dossier(workspace: Workspace, catalog: Catalog, task: TaskVersion) -> dict[str, Any]:
    folder, editable = TaskFolder(workspace.task_folder(task.ref)), workspace.dataset / task.task_id
    validations = catalog.validations_of(task.ref)
    authoring, review = catalog.authoring(task.ref), catalog.reviews.get(task.ref)
    return task.model_dump() | {
        "status": catalog.status(task.ref),
        "reason": catalog.reason(task.ref),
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
    """With its config's name, and its outcome after any overruling."""
    found = query.rows(
        database,
        "SELECT trials.*, name, sandbox, score_of(judged.outcome) AS score, judged.outcome AS final_outcome "
        "FROM trials JOIN configs USING (config_id) JOIN judged_trials AS judged USING (trial_id) WHERE trial_id = ?",
        [trial_id],
    )
    verdicts = query.rows(database, "FROM overrulings WHERE trial_id = ? ORDER BY overruled_at", [trial_id])
    return found[0] | {"overrulings": verdicts} if found else None


def trial_folder(workspace: Workspace, trial: Row) -> Path:
    # The ids of an imported trial are any text, and must lead nowhere else.
    run, name = (quote(trial[key], safe="")[:250].lstrip(".") or "-" for key in ("run_id", "trial_id"))
    return workspace.run_folder(run) / name


def trial_files(folder: Path) -> dict[str, Any]:
    has_expired = is_expired(folder.parent)
    if has_expired:
        from ownbench.tasks.retention import kept_files  # Polars is slow to import

        files = kept_files(folder)
    else:
        files = {name: (folder / name).read_bytes() for name in (KEPT_PATCH, TEST_RESULTS) if (folder / name).is_file()}
    # Only ownbench's own tasks leave a patch, and another's results.json may be anything.
    results = json.loads(files.get(TEST_RESULTS) or "{}") if KEPT_PATCH in files else {}
    return {
        "folder": folder,
        "has_expired": has_expired,
        "patch": files.get(KEPT_PATCH, b"").decode(errors="replace"),
        "missed_tests": [test for stage in results.get("stages", []) for test in stage["missed"]],
        "refusals": json.loads(read_text(folder / "witness.json") or "{}").get("refusals", []),
    }


def account_of(trial: Trial, folder: Path) -> str:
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


def read_text(path: Path) -> str:
    return path.read_bytes().decode(errors="replace") if path.is_file() else ""
