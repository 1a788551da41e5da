"""Keeps what GitHub has said, so that a later build asks only about what is new."""

import contextlib
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from ownbench.schemas.changes import Issue
from ownbench.tasks.mine.github.replies import Pull


class Facts(BaseModel):
    format_version: Literal[1] = 1
    pulls: dict[int, Pull] = {}
    """Merged ones only."""
    no_pull: set[str] = set()
    """Commits at which no pull request was merged."""
    linked: dict[int, tuple[Issue, ...]] = {}
    """The issues that GitHub links to each pull request."""
    issues: dict[str, Issue | None] = {}
    """By path in the API. None for what is no issue."""


class Cache:
    """A file to which each answer adds one line of facts. A line that cannot be read is asked for again."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.known = Facts()
        self.merged_at: dict[str | None, set[int]] = {}
        """The numbers of the pull requests that arrived at each commit."""
        for line in path.read_bytes().splitlines() if path.exists() else ():
            with contextlib.suppress(ValidationError):
                self._learn(Facts.model_validate_json(line))

    def add(self, facts: Facts) -> None:
        self._learn(facts)
        with self._path.open("ab") as file:
            # The line break comes first, to end a line that a kill cut short.
            file.write(b"\n" + facts.model_dump_json().encode())

    def _learn(self, facts: Facts) -> None:
        self.known.pulls |= facts.pulls
        self.known.no_pull |= facts.no_pull
        self.known.linked |= facts.linked
        self.known.issues |= facts.issues
        for pull in facts.pulls.values():
            self.merged_at.setdefault(pull.merge_commit_sha, set()).add(pull.number)
