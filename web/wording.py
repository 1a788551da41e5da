"""Writes the sentences that the report and the commands both print."""

from collections.abc import Mapping

from ownbench.warehouse.analysis.format import counted, some

# For each value of the column `task_health.health`, what is said of one task and of several.
_HEALTH = {
    "every config passes": ("task is always passed", "tasks are always passed"),
    "no config passes": ("task is never passed", "tasks are never passed"),
    "tells configs apart": ("task tells the configs apart", "tasks tell the configs apart"),
    "mixed": ("task has mixed results", "tasks have mixed results"),
}


def describe_health(tasks_by_health: Mapping[str, int]) -> str:
    """Says how many tasks are always passed, never passed, or in between."""
    return some([counted(count, *_HEALTH[health]) for health, count in tasks_by_health.items()], len(_HEALTH)) + "."
