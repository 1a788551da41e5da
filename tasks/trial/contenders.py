"""A config, with all that its trials need: its files, its way to the model, and its identity."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path

from ownbench.schemas.agent_settings import FileText
from ownbench.schemas.errors import UsageError
from ownbench.schemas.records import Config
from ownbench.tasks.llm.gateway.upstream import Upstream, upstream_for
from ownbench.tasks.trial.agents.kinds import agent_for
from ownbench.tasks.trial.harnesses import HARNESSES
from ownbench.tasks.trial.matrix import Cell
from ownbench.warehouse.dataset import folder_digest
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


def contender_for(workspace: Workspace, cell: Cell) -> Contender:
    table = cell.table
    files = {path: _content(workspace, cell, source) for path, source in table.files.items()}
    folder = _folder(workspace, cell)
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
