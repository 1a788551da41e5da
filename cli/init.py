"""`init`, and how the other commands read a REPO argument."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from ownbench.cli import output, progress
from ownbench.cli.options import DEFAULT_WORKSPACE, SOURCES, WorkspaceOption
from ownbench.schemas.errors import UsageError
from ownbench.schemas.settings import SAMPLE_SOURCE
from ownbench.warehouse.workspace import Workspace


def init(
    repo: Annotated[str, typer.Argument(metavar="REPO", help=SOURCES)],
    name: Annotated[str | None, typer.Option(help="Its name in task ids. By default its folder's.")] = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Add a repository, detect its recipe, and write a commented ownbench.toml."""
    with creating(workspace) as opened:
        name = add(opened, repo, name)
    output.next_step(f"`ownbench build {name}` turns its newest pull requests into tasks.")


@contextlib.contextmanager
def creating(path: Path) -> Iterator[Workspace]:
    """Holds a workspace. One that was made for a repository which then could not be added is removed again."""
    progress.listen()
    is_new = not path.expanduser().exists()
    workspace = Workspace.create(path)
    with workspace.exclusively():
        try:
            workspace.require_space()
            yield workspace
        finally:
            if is_new and not workspace.settings_file.exists():
                shutil.rmtree(workspace.root)


def add(workspace: Workspace, source: str | None, name: str | None = None) -> str:
    """Adds a repository, or with no source the sample, and gives its name."""
    from ownbench.tasks.admin import sample
    from ownbench.tasks.admin.init import add_repository
    from ownbench.tasks.repo.mirror import locate

    if source is None:
        sample.write_sample(workspace)
    added = add_repository(workspace, SAMPLE_SOURCE if source is None else locate(source, Path.cwd()), name)
    if added.is_new:
        output.remark(f"Added {added.name} to {workspace.settings_file}.")
    else:
        output.remark(f"{added.name} is in {workspace.settings_file} already.")
    for folder, recipe in added.recipes.items():
        output.remark(f"  {added.name if folder == '.' else folder}: {recipe.summary}")
    return added.name


def name_for(workspace: Workspace, repo: str) -> str:
    """REPO is a name in the settings, or else a path or URL, which is added if it is new."""
    known = workspace.settings().repo
    if repo in known:
        return repo
    if known and repo.replace("-", "_").isidentifier() and not Path(repo).exists():
        raise UsageError(
            f"there is no repository `{repo}`.", f"give one of {', '.join(known)}, a path, a git URL or owner/name"
        )
    return add(workspace, repo)
