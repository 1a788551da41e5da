"""Stores the records, and derives a DuckDB database from them."""

from importlib.resources import files
from pathlib import Path

SQL_FOLDER = Path(__file__).with_name("sql")


def read_sql(name: str, package: str = __name__) -> str:
    """Returns the text of `sql/NAME.sql` in a package, by default this one."""
    return (files(package) / "sql" / f"{name}.sql").read_text(encoding="utf-8")
