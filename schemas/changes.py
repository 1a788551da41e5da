"""What mining hands to building."""

import hashlib
from dataclasses import dataclass
from datetime import datetime

from ownbench.schemas.settings import ProjectSettings


@dataclass(frozen=True)
class Issue:
    title: str
    body: str


@dataclass(frozen=True)
class PullRequest:
    """One merged unit of work: a merge commit, a squash, a rebased series or a plain commit."""

    number: int | None
    merge_commit: str
    base_commit: str | None
    merged_at: datetime
    title: str
    body: str = ""
    """This and the next two come from GitHub; git does not hold them."""
    labels: tuple[str, ...] = ()
    issues: tuple[Issue, ...] = ()

    def task_id(self, repo: str) -> str:
        return f"{repo}-{self.number or self.merge_commit[:8]}"


@dataclass(frozen=True)
class Rejection:
    reason: str
    detail: str


@dataclass(frozen=True)
class Roles:
    """Which files are the tests' and which are the product's, where their paths do not tell."""

    hidden_paths: frozenset[str]
    """The changed files that go with the hidden tests."""
    test_files: tuple[str, ...]
    """Files, and folders with a final slash, that only the tests need."""
    source_files: tuple[str, ...]
    """Files that are named like tests, and that the product uses."""
    incidental_paths: tuple[str, ...]
    """The reference's files that nothing shows to be the product's, such as docs."""


@dataclass(frozen=True)
class Change:
    """A pull request split in two patches that, applied to its base, give the merged tree."""

    pull: PullRequest
    base_commit: str
    projects: tuple[ProjectSettings, ...]
    """Those whose source or tests it changes."""
    messages: tuple[str, ...]
    reference: bytes
    hidden_tests: bytes
    """Empty only if an author is to write them."""
    reference_paths: tuple[str, ...]
    test_paths: tuple[str, ...]
    roles: Roles
    authored_commit: str | None = None
    """If the author has altered the patches: a commit, in the workspace's copy, of the tree that they give."""

    @property
    def settings_digest(self) -> str:
        overrides = (project.model_dump_json(exclude_defaults=True) for project in self.projects)
        return hashlib.sha256("".join(overrides).encode()).hexdigest()
