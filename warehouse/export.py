"""Exports tables and views as Parquet or CSV files."""

import uuid
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path

import duckdb

from ownbench.schemas.errors import OwnbenchError, UsageError
from ownbench.warehouse import read_sql
from ownbench.warehouse.query import Row, rows

# A spreadsheet runs text that starts like this as a formula. A leading apostrophe stops that, and `import` removes it.
FORMULA_START = r"[\s']*[=+\-@]|[\t\r]"


class Format(StrEnum):
    """The file formats that `ownbench export` writes."""

    PARQUET = "parquet"
    CSV = "csv"


def export_tables(
    database: duckdb.DuckDBPyConnection, names: Sequence[str], out: Path, file_format: Format | None
) -> list[Row]:
    """Writes the named tables, or all tables, into a folder, and returns each one's file and number of rows.

    If `out` is a file name, it receives a single table, which is `trials` by default.
    """
    known = [row["name"] for row in rows(database, "SHOW TABLES")]
    if unknown := [name for name in names if name not in known]:
        raise UsageError(f"there is no table {unknown[0]}.", f"choose from {', '.join(known)}")
    if (suffix := out.suffix.lower().lstrip(".")) in Format:
        if len(names) > 1 or file_format not in (None, suffix):
            raise UsageError(f"{out} can hold only one table, in {suffix} format.", "give --out a folder")
        file_format, files = Format(suffix), {names[0] if names else "trials": out}
    else:
        file_format = file_format or Format.PARQUET
        files = {name: out / f"{name}.{file_format}" for name in names or known}
    return [
        {"table": name, "rows": _write(database, name, path, file_format), "file": path} for name, path in files.items()
    ]


def _write(database: duckdb.DuckDBPyConnection, name: str, path: Path, file_format: Format) -> int:
    table = database.sql(read_sql("queries/exported_trials") if name == "trials" else f"FROM {name}")
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        if file_format is Format.PARQUET:
            table.write_parquet(str(unfinished))
        else:
            safe = (
                _csv_expression(f'"{column}"', str(kind))
                for column, kind in zip(table.columns, table.types, strict=True)
            )
            table.select(", ".join(safe)).write_csv(str(unfinished))
        unfinished.replace(path)
    except duckdb.IOException as error:
        raise OwnbenchError(f"{path} cannot be written: {error}", "give --out another path") from error
    finally:
        unfinished.unlink(missing_ok=True)
    return len(table)


def _csv_expression(column: str, kind: str) -> str:
    """Returns the SQL that makes a column safe for CSV: formulas are escaped, and lists become JSON."""
    if kind == "VARCHAR":
        pattern = duckdb.ConstantExpression(f"^({FORMULA_START})")
        return f"CASE WHEN regexp_matches({column}, {pattern}) THEN '''' || {column} ELSE {column} END AS {column}"
    return f"to_json({column}) AS {column}" if kind.endswith("[]") else column
