"""Rejects branch merges, bot updates, reverts and backports by their messages and authors, before any diff is read."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ownbench.schemas.changes import Rejection
from ownbench.schemas.records import BRANCH_MERGE
from ownbench.tasks.mine.history import Merged

_BOT = re.compile(r"\[bot\]|^(dependabot|renovate|pyup-bot|pre-commit-ci|github-actions)\b", re.IGNORECASE)
_BOT_BRANCH = re.compile(r"^Merge .*[/'](dependabot/|renovate/|pre-commit-ci-)")
_REVERT = re.compile(r"revert(?! (to|back)\b)\b", re.IGNORECASE)
_REVERT_BRANCH = re.compile(r"^Merge .*[/']revert-")
_BACKPORT = re.compile(r"\W*back-?port|\[v?\d+\.(\d+|x)[\w.]*\]|.*[(\[]back-?port", re.IGNORECASE)
_CHERRY_PICK = re.compile(r"^\(cherry picked from commit [0-9a-f]+\)", re.MULTILINE)


class Screen:
    """Screens the merged changes of one history. It needs the whole history to recognise backports."""

    def __init__(self, history: Sequence[Merged]) -> None:
        # The history is newest first, so the oldest change with each key is the one that is kept.
        self._originals = {_identity(work): work for work in history if not work.joins_lines}
        self._first_with_number = {work.number: work for work in history if not work.joins_lines}

    def rejection(self, work: Merged) -> Rejection | None:
        """Returns the reason why a merged change cannot become a task, or None if it passes the screen."""
        return _rejection(work, self._originals.get(_identity(work), work))

    def renumbered(self, work: Merged) -> Merged:
        """Removes a change's number if an earlier, different change has the same one.

        Such a number refers to an issue, and the change needs a task id of its own.
        """
        is_issue = self._first_with_number.get(work.number, work) is not work and self.rejection(work) is None
        return replace(work, number=None) if is_issue else work


def _identity(work: Merged) -> object:
    """Returns a key that a change shares with its copies on other branches."""
    if work.commit.number:
        return work.commit.number, work.title_in_git
    return tuple(part.authorship for part in work.parts) or work.commit.id


def _rejection(work: Merged, original: Merged) -> Rejection | None:
    if work.joins_lines:
        return Rejection(BRANCH_MERGE, "Each pull request or commit that it brings in is examined separately.")
    by_bots = work.parts and all(_BOT.search(part.author) for part in work.parts)
    if by_bots or _BOT_BRANCH.match(work.commit.subject) or (work.description and work.description.is_by_bot):
        return Rejection("is a bot's update", "Nobody would hand this work to an agent.")
    undoes = work.parts and all("This reverts commit" in part.body for part in work.parts)
    if undoes or _REVERT.match(work.title) or _REVERT_BRANCH.match(work.commit.subject):
        return Rejection("is a revert", "Undoing a change takes no understanding of the code.")
    if original.commit.id != work.commit.id:
        return Rejection("is a backport", f"It repeats {original.commit.id[:8]}, which is examined instead.")
    if _BACKPORT.match(work.title) or (work.parts and all(_CHERRY_PICK.search(p.body) for p in work.parts)):
        return Rejection("is a backport", "The original is examined instead, if it is in this history.")
    return None
