"""`show`: everything about one task, trial or examined pull request."""

import json
import shlex
from typing import Annotated

import typer

from ownbench.cli import output
from ownbench.cli.excerpts import print_log_end, print_tests, print_text, read_text
from ownbench.cli.options import DEFAULT_WORKSPACE, JsonOption, WorkspaceOption
from ownbench.cli.show_task import show_candidate, show_task
from ownbench.tasks.decisions import find_task
from ownbench.tasks.layout import AGENT_PATCH
from ownbench.warehouse import query
from ownbench.warehouse.catalog import Catalog
from ownbench.warehouse.query import Row
from ownbench.warehouse.workspace import Workspace


def show(
    name: Annotated[str, typer.Argument(metavar="TASK|TRIAL")],
    as_json: JsonOption = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Show a task or a trial, or why a pull request became no task."""
    opened = Workspace.open(workspace)
    with query.connect(opened) as database:
        trials = query.rows(
            database,
            "SELECT trials.*, name, sandbox FROM trials JOIN configs USING (config_id) WHERE trial_id = ?",
            [name],
        )
        spending = query.rows(
            database,
            "SELECT role, count(*) AS calls, count(cost_usd) AS priced_calls, sum(cost_usd) AS cost_usd "
            "FROM calls WHERE task_id = ? AND trial_id IS NULL GROUP BY role ORDER BY role",
            [name],
        )
    if trials:
        _show_trial(opened, trials[0], as_json=as_json)
        return
    catalog = Catalog.of(opened)
    rejected = {f"{c.repo}-{c.pr or c.merge_commit[:8]}": c for c in catalog.candidates.values() if not c.accepted}
    if name in rejected and name not in catalog.current:
        show_candidate(name, rejected[name], catalog.authorings.get((name, None)), spending, as_json=as_json)
    else:
        show_task(opened, catalog, find_task(catalog, name), spending, as_json=as_json)


def _show_trial(workspace: Workspace, trial: Row, *, as_json: bool) -> None:
    folder = workspace.run_folder(trial["run_id"]) / trial["trial_id"]
    patch = read_text(folder / "artifacts" / AGENT_PATCH.lstrip("/"))
    stages = json.loads(read_text(folder / "verifier" / "results.json") or "{}").get("stages", [])
    missed = [test for stage in stages for test in stage["missed"]]
    if as_json:
        output.document(trial | {"folder": folder, "patch": patch, "missed_tests": missed})
    else:
        output.say(f"{trial['trial_id']}: {trial['outcome']}", "bold")
        output.say(f"{trial['name']} on {trial['task_id']} in the {trial['sandbox']} sandbox")
        output.say(
            f"Repeat {trial['repeat']}, attempt {trial['attempt']}, started {trial['started_at']:%Y-%m-%d %H:%M} UTC"
        )
        output.say(f"Files: {folder}")
        if trial["error"]:
            output.say(f"error: {trial['error']}", "red")
        print_text("Patch", patch or "(none)")
        if missed:
            print_tests("Expected tests that did not pass", missed)
        if log := read_text(folder / "verifier" / "test-stdout.txt"):
            print_log_end("End of the verifier's log", log)
    runs = shlex.quote(str(folder.parent.parent))
    output.next_step(f"`ownbench show {trial['task_id']}` shows its task, and `harbor view {runs}` browses the runs.")
