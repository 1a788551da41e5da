"""Expands a job's matrix into entries, and names them."""

import itertools
import re
from collections.abc import Iterable, Iterator

from ownbench.tasks.recipes.ci.documents import Table, items, table
from ownbench.tasks.recipes.ci.expressions import as_text
from ownbench.tasks.recipes.ci.values import shown

MAX_COMBINATIONS = 256
"""GitHub's own limit."""
MAX_ENTRIES = 32
INTERPRETER = re.compile(r"(py(thon)?|node(js)?|go(lang)?|rust|toolchain)([-_]?(ver(sion)?s?|image))?", re.IGNORECASE)
_MACHINE = re.compile(r"os|runner|runs[-_]on|platform|experimental", re.IGNORECASE)


def combinations(axes: Table) -> list[Table]:
    product = itertools.product(*(items(values) or [""] for values in axes.values()))
    return [dict(zip(axes, values, strict=True)) for values in itertools.islice(product, MAX_COMBINATIONS)]


def github_entries(matrix: Table) -> list[Table]:
    """Applies `exclude` and then `include` as GitHub does."""
    axes = {key: values for key, values in matrix.items() if key not in ("include", "exclude")}
    excluded, included = ([it for it in items(matrix.get(key)) if table(it)] for key in ("exclude", "include"))
    entries = combinations(axes) if axes else []
    entries = [entry for entry in entries if not any(_matches(entry, it) for it in excluded[:MAX_COMBINATIONS])]
    added = []
    for extra in included[:MAX_COMBINATIONS]:
        original = {key: value for key, value in extra.items() if key in axes}
        fitting = [entry for entry in entries if _matches(entry, original)]
        for entry in fitting:
            entry.update({key: value for key, value in extra.items() if key not in axes})
        added += [] if fitting else [extra]
    return [*entries, *added] or [{}]


def distinct(entries: Iterable[Table], job: Table) -> Iterator[Table]:
    """Leaves out entries that differ from an earlier one only in an interpreter version that decides nothing."""
    compared = {name for pair in re.findall(r"matrix\.([\w-]+) *[=!]=|\(matrix\.([\w-]+)", str(job)) for name in pair}
    seen = set()
    for entry in entries:
        key = str([pair for pair in entry.items() if pair[0] in compared or not INTERPRETER.fullmatch(pair[0])])
        if key not in seen:
            seen.add(key)
            yield entry


def label(entry: Table, axes: Iterable[str] = ()) -> str:
    """Names an entry by the values that tell it from others, as in ` (db: sqlite)`."""
    keys = [key for key in entry if not INTERPRETER.fullmatch(key) and not _MACHINE.fullmatch(key)]
    keys = [key for key in keys if key in axes] or keys
    values = {key: as_text(next(iter(table(entry[key]).values()), entry[key])) for key in keys}
    pairs = [f"{key}: {value}" for key, value in values.items() if value and not re.search("(?i)pass|token", key)]
    return f" ({shown(', '.join(pairs))})" if pairs else ""


def _matches(entry: Table, wanted: Table) -> bool:
    return all(
        _matches(table(entry.get(key)), value) if isinstance(value, dict) else entry.get(key) == value
        for key, value in wanted.items()
    )
