"""Brings the database up to date with the records."""

from importlib.metadata import version
from pathlib import Path

import duckdb

from ownbench.schemas.errors import DiskFullError
from ownbench.warehouse.load.checksum import is_intact
from ownbench.warehouse.store import fingerprint
from ownbench.warehouse.workspace import Workspace


def load(workspace: Workspace, *, rebuild: bool = False) -> bool:
    """Says whether anything had to be done."""
    if not rebuild and is_intact(workspace.database.resolve()) and _loaded_source(workspace) == _source(workspace):
        return False

    # Polars and pandera take a second to import, which a query of a current database need not pay.
    from ownbench.warehouse.load.rebuild import reload

    with workspace.lock("load"):
        try:
            reload(workspace, _code(), _source(workspace), rebuild=rebuild)
        except duckdb.Error as error:
            # DuckDB has no error class for a full disk.
            if "No space left" in str(error):
                raise DiskFullError.at(workspace.root) from error
            raise
    return True


def open_database(workspace: Workspace) -> duckdb.DuckDBPyConnection:
    # By its real name: within a process DuckDB reuses an open database of the same path.
    return duckdb.connect(workspace.database.resolve(), read_only=True)


def _code() -> str:
    # The views can change between two commits of one version.
    views = max(path.stat().st_mtime_ns for path in Path(__file__).parent.with_name("sql").iterdir())
    return f"ownbench {version('ownbench')} of {views}"


def _source(workspace: Workspace) -> str:
    return f"{_code()}, records {fingerprint(workspace)}"


def _loaded_source(workspace: Workspace) -> str | None:
    try:
        with open_database(workspace) as database:
            return str(database.execute("SELECT source FROM warehouse_info").fetchall()[0][0])
    except duckdb.Error:
        # Held by a client that writes, or just replaced: a new generation answers both.
        return None
