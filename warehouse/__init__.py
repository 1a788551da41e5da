"""Stores the records, and derives a DuckDB database from them."""

from pathlib import Path

SQL_FOLDER = Path(__file__).with_name("sql")


def read_sql(name: str) -> str:
    """Returns the text of `sql/NAME.sql`."""
    return (SQL_FOLDER / f"{name}.sql").read_text(encoding="utf-8")
