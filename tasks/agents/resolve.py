"""A config, with all that its trials need: its files, its way to the model, and its identity."""

import hashlib
import json
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ownbench.schemas.settings.agents import FileText
from ownbench.schemas.errors import UsageError
from ownbench.schemas.records import Config
from ownbench.tasks.llm.gateway.upstream import Upstream, upstream_for
from ownbench.tasks.sandbox.local.provider import remove_root
from ownbench.tasks.agents.harnesses import agent_for
from ownbench.tasks.agents.baselines import HARNESSES
from ownbench.tasks.agents.matrix import Cell
from ownbench.warehouse.store.dataset import folder_digest
from ownbench.warehouse.workspace import Workspace

MAX_FILE_BYTES = 2**20


@dataclass(frozen=True)
class Contender:
    cell: Cell
    config: Config
    files: dict[str, bytes | None] = field(default_factory=dict)
    """By their path in the repository. None removes one."""
    folder: Path | None = None
    upstream: Upstream | None = None


def contender_for(workspace: Workspace, cell: Cell, kept_folder: Path | None = None) -> Contender:
    """Resolves a config, and writes nothing. A copy from `keep_folders` stands in for its `folder`."""
    table = cell.table
    files = {path: _content(workspace, cell, source) for path, source in table.files.items()}
    folder = kept_folder or _folder(workspace, cell)
    setup = {
        "command": table.command,
        "folder": folder and folder_digest(folder),
        "files": {path: None if text is None else hashlib.sha256(text).hexdigest() for path, text in files.items()},
        "env": table.env,
        "options": table.options,
        "extra_models": sorted(table.extra_models),
    }
    given = json.dumps({key: value for key, value in setup.items() if value}, sort_keys=True)
    config = Config(
        name=cell.name,
        harness=cell.harness,
        harness_version=agent_for(cell).version(workspace) if cell.is_agent else HARNESSES[cell.harness].version,
        model=cell.model,
        effort=cell.effort,
        sandbox=cell.sandbox,
        setup_digest=hashlib.sha256(given.encode()).hexdigest()[:12] if any(setup.values()) else None,
    )
    return Contender(cell, config, files, folder, upstream_for(cell.models[0]) if cell.model else None)


def keep_folders(workspace: Workspace, cells: Iterable[Cell]) -> dict[str, Path]:
    """Copies each config's `folder` for one run, so that an edit cannot reach its trials. Gives the copies by config.

    The caller holds the workspace's lock, since this removes the copies of the run before.
    """
    store = workspace.cache / "agent-folders"
    remove_root(store)
    sources = {cell.name: folder for cell in cells if (folder := _folder(workspace, cell))}
    copies = {source: _keep(workspace, source, store) for source in set(sources.values())}
    return {name: copies[source] for name, source in sources.items()}


def _keep(workspace: Workspace, source: Path, store: Path) -> Path:
    with workspace.scratch() as scratch:
        try:
            copy = shutil.copytree(source, scratch / "agent", symlinks=True, copy_function=_copy_if_a_file)
        except OSError as error:
            workspace.require_space()
            raise UsageError(
                f"the agent's folder {source} cannot be copied ({str(error)[:300]}).", "make all of it readable"
            ) from error
        # A relative link out of the folder leads nowhere from the copy, and the config's id covers what it led to.
        for link in [path for path in copy.rglob("*") if path.is_symlink()]:
            if not link.exists() and (target := source / link.relative_to(copy)).is_file():
                link.unlink()
                shutil.copy2(target, link)
        # The copy is hashed, not the source, so that an edit meanwhile cannot give it another version's id.
        kept = store / folder_digest(copy)
        store.mkdir(exist_ok=True)
        copy.chmod(0o755)  # a folder that is read-only cannot be moved
        return kept if kept.exists() else copy.rename(kept)


def _copy_if_a_file(source: str, destination: str) -> None:
    with suppress(FileNotFoundError):  # such as an editor's temporary file
        if Path(source).is_file():
            shutil.copy2(source, destination)


def _content(workspace: Workspace, cell: Cell, source: FileText | str | bool) -> bytes | None:
    if isinstance(source, FileText):
        return source.text.encode()
    if isinstance(source, bool):
        return None
    try:
        path = workspace.root / Path(source).expanduser()
        if path.is_file() and path.stat().st_size <= MAX_FILE_BYTES:
            return path.read_bytes()
    except (OSError, RuntimeError):  # such as text that is too long for a name
        pass
    raise UsageError(
        f"the config {cell.name} takes a file from {source[:200]!r}, which is not a readable file of up to 1 MB.",
        f'give a path from {workspace.root}, or the text itself as {{ text = "..." }}',
    )


def _folder(workspace: Workspace, cell: Cell) -> Path | None:
    if cell.table.folder is None:
        return None
    folder = (workspace.root / Path(cell.table.folder).expanduser()).resolve()
    repositories = [
        (workspace.root / Path(r.source).expanduser()).resolve() for r in workspace.settings().repo.values()
    ]
    if any(secret.is_relative_to(folder) for secret in (workspace.root / "records", *repositories)):
        raise UsageError(
            f"the `folder` of the config {cell.name} holds the workspace or a repository, and so the solutions.",
            "give the agent a folder of its own",
        )
    if not folder.is_dir():
        raise UsageError(
            f"the `folder` of the config {cell.name}, {folder}, is not a folder.", f"give a path from {workspace.root}"
        )
    return folder
