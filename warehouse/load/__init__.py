"""Brings the database up to date with the records."""

from importlib.metadata import version

import duckdb

from ownbench.schemas.errors import DiskFullError
from ownbench.warehouse import SQL_FOLDER
from ownbench.warehouse.load.checksum import is_intact
from ownbench.warehouse.store import fingerprint
from ownbench.warehouse.workspace import Workspace


def load(workspace: Workspace, *, rebuild: bool = False) -> bool:
    """Loads the records into the database if they have changed, and returns whether it did."""
    if (
        not rebuild
        and is_intact(workspace.database.resolve())
        and _loaded_version(workspace) == _source_version(workspace)
    ):
        return False

    # Polars and pandera take a second to import, which a query of a current database need not pay.
    from ownbench.warehouse.load.rebuild import reload

    with workspace.lock("load"):
        try:
            reload(workspace, _code_version(), _source_version(workspace), rebuild=rebuild)
        except duckdb.Error as error:
            # DuckDB has no error class for a full disk.
            if "No space left" in str(error):
                raise DiskFullError.at(workspace.root) from error
            raise
    return True


def open_database(workspace: Workspace) -> duckdb.DuckDBPyConnection:
    # The link is resolved because, within a process, DuckDB reuses an open database that has the same path.
    return duckdb.connect(workspace.database.resolve(), read_only=True)


def _code_version() -> str:
    # The views can change between two commits of one version.
    views = max(path.stat().st_mtime_ns for path in SQL_FOLDER.glob("*.sql"))
    return f"ownbench {version('ownbench')} of {views}"


def _source_version(workspace: Workspace) -> str:
    return f"{_code_version()}, records {fingerprint(workspace)}"


def _loaded_version(workspace: Workspace) -> str | None:
    try:
        with open_database(workspace) as database:
            return str(database.execute("SELECT source FROM warehouse_info").fetchall()[0][0])
    except duckdb.Error:
        # A client has the file open for writing, or it was just replaced. Loading a new generation solves both.
        return None
