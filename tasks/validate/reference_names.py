"""Finds the identifiers that appear only in a task's reference."""

import re
from functools import cache

from ownbench.tasks.code.changed_files import BaseTree
from ownbench.tasks.repo.patches import file_patches
from ownbench.tasks.task_folder import TaskFolder


class ReferenceOnlyNames:
    """Contains a name if the reference adds it, and neither the hidden tests nor the base tree have it."""

    def __init__(self, task: TaskFolder) -> None:
        added = b"\n".join(line for file in file_patches(task.reference.read_bytes()) for line in file.lines(b"+"))
        # Go puts underscores for the spaces in a subtest's title.
        in_tests = task.hidden_tests.read_bytes().decode(errors="replace").lower().replace(" ", "_")
        names = re.findall(r"[^\W\d]\w{2,}", added.decode(errors="replace"))
        self._added = {name for name in set(names) if name.lower() not in in_tests}
        self._base_holds = cache(BaseTree(task.tree).holds)

    def __contains__(self, name: object) -> bool:
        return name in self._added and not self._base_holds(str(name))
