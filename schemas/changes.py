"""What mining hands to building."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class PullRequest:
    """One merged unit of work: a merge commit, a squash, a rebased series or a plain commit."""

    number: int | None
    merge_commit: str
    base_commit: str | None
    merged_at: datetime
    title: str

    def task_id(self, repo: str) -> str:
        return f"{repo}-{self.number or self.merge_commit[:8]}"


@dataclass(frozen=True)
class Rejection:
    reason: str
    detail: str


@dataclass(frozen=True)
class Change:
    """A pull request split in two patches that, applied to its base, give the merged tree."""

    pull: PullRequest
    base_commit: str
    project: str
    """The folder of the project whose source it changes."""
    messages: tuple[str, ...]
    reference: bytes
    hidden_tests: bytes
    reference_paths: tuple[str, ...]
    test_paths: tuple[str, ...]
