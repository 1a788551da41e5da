"""The probes that only read a task's files."""

from ownbench.schemas.records import ProbeResult
from ownbench.tasks.layout import Expected, TaskFolder


def read_task(task: TaskFolder, expected: Expected) -> list[ProbeResult]:
    return []
