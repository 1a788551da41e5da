"""Writes tables and views to files."""

import uuid
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path

import duckdb

from ownbench.schemas.errors import OwnbenchError, UsageError
from ownbench.warehouse.query import Row, rows

# A spreadsheet runs text that starts so. An apostrophe before it makes it text, and `import` takes that off again.
FORMULA_START = r"[\s']*[=+\-@]|[\t\r]"
# With what `import` needs, and the outcomes that count.
_TRIALS = """
    FROM judged_trials JOIN configs USING (config_id) ANTI JOIN withdrawn_tasks USING (task_id, task_digest)
    ORDER BY run_id, trial_id
"""


class Format(StrEnum):
    PARQUET = "parquet"
    CSV = "csv"


def export_tables(
    database: duckdb.DuckDBPyConnection, names: Sequence[str], out: Path, file_format: Format | None
) -> list[Row]:
    known = [row["name"] for row in rows(database, "SHOW TABLES")]
    if unknown := [name for name in names if name not in known]:
        raise UsageError(f"there is no table {unknown[0]}.", f"choose from {', '.join(known)}")
    if (suffix := out.suffix.lower().lstrip(".")) in Format:
        if len(names) > 1 or file_format not in (None, suffix):
            raise UsageError(f"{out} can hold one table, as {suffix}.", "give --out a folder")
        file_format, files = Format(suffix), {names[0] if names else "trials": out}
    else:
        file_format = file_format or Format.PARQUET
        files = {name: out / f"{name}.{file_format}" for name in names or known}
    return [
        {"table": name, "rows": _write(database, name, path, file_format), "file": path} for name, path in files.items()
    ]


def _write(database: duckdb.DuckDBPyConnection, name: str, path: Path, file_format: Format) -> int:
    table = database.sql(_TRIALS if name == "trials" else f"FROM {name}")
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        if file_format is Format.PARQUET:
            table.write_parquet(str(unfinished))
        else:
            safe = (
                _for_a_spreadsheet(f'"{column}"', str(kind))
                for column, kind in zip(table.columns, table.types, strict=True)
            )
            table.select(", ".join(safe)).write_csv(str(unfinished))
        unfinished.replace(path)
    except duckdb.IOException as error:
        raise OwnbenchError(f"{path} cannot be written: {error}", "give --out another place") from error
    finally:
        unfinished.unlink(missing_ok=True)
    return len(table)


def _for_a_spreadsheet(column: str, kind: str) -> str:
    if kind == "VARCHAR":
        pattern = duckdb.ConstantExpression(f"^({FORMULA_START})")
        return f"CASE WHEN regexp_matches({column}, {pattern}) THEN '''' || {column} ELSE {column} END AS {column}"
    return f"to_json({column}) AS {column}" if kind.endswith("[]") else column
