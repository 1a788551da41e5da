"""The `init` command."""

from typing import Annotated

import typer

from ownbench import api
from ownbench.cli import output
from ownbench.cli.options import DEFAULT_WORKSPACE, SOURCES, WorkspaceOption


def init(
    repo: Annotated[str, typer.Argument(metavar="REPO", help=SOURCES)],
    name: Annotated[
        str | None, typer.Option(help="The repository's name in task ids. By default its folder's name.")
    ] = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Add a repository, detect its recipe, and write a commented ownbench.toml."""
    api.init(repo, name=name, workspace=workspace)
    output.next_step(
        "`ownbench check` tries the recipe, and `ownbench build` turns the newest pull requests into tasks."
    )
