"""All that is kept on one task or one trial, for `show` and for the pages."""

import json
from pathlib import Path
from typing import Any
from urllib.parse import quote

import duckdb

from ownbench.schemas.records import TaskVersion
from ownbench.tasks.layout import AGENT_PATCH, TaskFolder
from ownbench.warehouse import query
from ownbench.warehouse.catalog import Catalog
from ownbench.warehouse.query import Row
from ownbench.warehouse.workspace import Workspace


def task_dossier(workspace: Workspace, catalog: Catalog, task: TaskVersion) -> dict[str, Any]:
    folder, editable = TaskFolder(workspace.task_folder(task.ref)), workspace.dataset / task.task_id
    validations, decision = catalog.validations_of(task.ref), catalog.decision(task.ref)
    authoring, review = catalog.authoring(task.ref), catalog.reviews.get(task.ref)
    return task.model_dump() | {
        "status": catalog.status(task.ref),
        "reason": decision and decision.reason,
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
    patch = folder / "artifacts" / AGENT_PATCH.lstrip("/")
    # Only ownbench's own tasks leave a patch, and another's results.json may be anything.
    results = json.loads(read_text(folder / "verifier" / "results.json") or "{}") if patch.exists() else {}
    return {
        "folder": folder,
        "patch": read_text(patch),
        "missed_tests": [test for stage in results.get("stages", []) for test in stage["missed"]],
        "refusals": json.loads(read_text(folder / "witness.json") or "{}").get("refusals", []),
    }


def read_text(path: Path) -> str:
    return path.read_bytes().decode(errors="replace") if path.is_file() else ""
