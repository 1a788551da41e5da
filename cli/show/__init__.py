"""The `show` command."""

from typing import Annotated

import typer

from ownbench.cli.options import DEFAULT_WORKSPACE, JsonOption, WorkspaceOption
from ownbench.cli.show.task import show_candidate, show_task
from ownbench.cli.show.trial import show_trial
from ownbench.tasks.curation.decisions import find_task
from ownbench.tasks.curation.details import find_rejected_candidate, find_trial, model_spending
from ownbench.warehouse import query
from ownbench.warehouse.store.catalog import Catalog
from ownbench.warehouse.workspace import Workspace


def show(
    name: Annotated[str, typer.Argument(metavar="TASK|TRIAL", help="The id of a task or a trial.")],
    as_json: JsonOption = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Show a task or a trial, or why a pull request did not become a task."""
    opened = Workspace.open(workspace)
    with query.connect(opened) as database:
        trial, spending = find_trial(database, name), model_spending(database, name)
    if trial:
        show_trial(opened, trial, as_json=as_json)
        return
    catalog = Catalog.of(opened)
    if candidate := find_rejected_candidate(catalog, name):
        show_candidate(name, candidate, catalog.authorings.get((name, None)), spending, as_json=as_json)
    else:
        show_task(opened, catalog, find_task(catalog, name), spending, as_json=as_json)
