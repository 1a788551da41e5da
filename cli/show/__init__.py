"""`show`: everything about one task, trial or examined pull request."""

from typing import Annotated

import typer

from ownbench.cli.options import DEFAULT_WORKSPACE, JsonOption, WorkspaceOption
from ownbench.cli.show.task import show_candidate, show_task
from ownbench.cli.show.trial import show_trial
from ownbench.tasks.curation.decisions import find_task
from ownbench.tasks.curation.details import find_trial
from ownbench.warehouse import query
from ownbench.warehouse.store.catalog import Catalog
from ownbench.warehouse.workspace import Workspace


def show(
    name: Annotated[str, typer.Argument(metavar="TASK|TRIAL")],
    as_json: JsonOption = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Show a task or a trial, or why a pull request became no task."""
    opened = Workspace.open(workspace)
    with query.connect(opened) as database:
        trial = find_trial(database, name)
        spending = query.rows(
            database,
            "SELECT role, count(*) AS calls, count(cost_usd) AS priced_calls, sum(cost_usd) AS cost_usd "
            "FROM calls WHERE task_id = ? AND trial_id IS NULL GROUP BY role ORDER BY role",
            [name],
        )
    if trial:
        show_trial(opened, trial, as_json=as_json)
        return
    catalog = Catalog.of(opened)
    rejected = {f"{c.repo}-{c.pr or c.merge_commit[:8]}": c for c in catalog.candidates.values() if not c.accepted}
    if name in rejected and name not in catalog.current:
        show_candidate(name, rejected[name], catalog.authorings.get((name, None)), spending, as_json=as_json)
    else:
        show_task(opened, catalog, find_task(catalog, name), spending, as_json=as_json)
