"""Finds the pull request that was merged at a commit, with few requests to GitHub.

One page of closed pull requests, sorted by last update, covers up to a hundred recent commits. A commit that is older
than the pages worth reading gets a request of its own.
"""

import math
import time
from collections.abc import Iterable

from ownbench.schemas.errors import OwnbenchError
from ownbench.tasks.github.client import Client
from ownbench.tasks.mine.commits import Commit
from ownbench.tasks.mine.github.cache import Cache, Facts
from ownbench.tasks.mine.github.replies import Pull

PAGE_SIZE = 100
FIRST_PAGES = 3
COMMITS_PER_PAGE = 20
"""One more page is read for every this many commits that are looked up."""
PAGES_VALID_SECONDS = 600
"""Paging starts over after this long, since an update moves a pull request to a page that was read already."""
CLOCK_SKEW_SECONDS = 24 * 3600
SETTLING_SECONDS = 600
"""How long GitHub may take to mark a pull request as merged after its commits are pushed."""


class PullFinder:
    """Looks up a repository's merged pull requests by commit or by number, using the cache first."""

    def __init__(self, client: Client, cache: Cache, repository_id: int) -> None:
        self._client, self._cache, self._repository_id = client, cache, repository_id
        self._looked_up: set[str] = set()
        self._pages = 0
        self._paged_at = 0.0
        self._listed_since = math.inf
        """Every pull request that was merged after this time is known."""

    def at(self, commit: Commit) -> Pull | None:
        if commit.id not in self._looked_up:
            self._find(commit)
            self._looked_up.add(commit.id)
        pulls = (self._cache.known.pulls[number] for number in self._cache.merged_at.get(commit.id, ()))
        # A merge also closes any other pull request whose commits it brings in.
        heads = (commit.id, *commit.parents[1:])
        return min(
            pulls,
            key=lambda pull: (pull.number != commit.number, pull.head.sha not in heads, pull.number),
            default=None,
        )

    def numbered(self, number: int) -> Pull | None:
        """Returns the pull request with this number, or None if it was not merged."""
        if number not in self._cache.known.pulls:
            self._read(number)
        return self._cache.known.pulls.get(number)

    def count_commits(self, pull: Pull) -> int:
        if pull.commits is None:
            self._read(pull.number)
        return self._cache.known.pulls[pull.number].commits or 1

    def _find(self, commit: Commit) -> None:
        if commit.id in self._cache.merged_at or commit.id in self._cache.known.no_pull:
            return
        self._list_back_to(commit)
        if commit.id not in self._cache.merged_at and (commit.number or not self._is_listed(commit)):
            self._keep(self._list(f"commits/{commit.id}/pulls"))
        if commit.id not in self._cache.merged_at and commit.committed_at < time.time() - SETTLING_SECONDS:
            self._cache.add(Facts(no_pull={commit.id}))

    def _is_listed(self, commit: Commit) -> bool:
        return self._listed_since < commit.committed_at - CLOCK_SKEW_SECONDS

    def _list_back_to(self, commit: Commit) -> None:
        if time.time() - self._paged_at > PAGES_VALID_SECONDS:
            self._pages = 0
        worth_reading = FIRST_PAGES + len(self._looked_up) // COMMITS_PER_PAGE
        while self._pages < worth_reading and not (commit.id in self._cache.merged_at or self._is_listed(commit)):
            self._pages += 1
            page = self._list("pulls", state="closed", sort="updated", direction="desc", page=self._pages)
            self._paged_at = time.time()
            self._keep(page)
            reached = page[-1].updated_at.timestamp() if len(page) == PAGE_SIZE else -math.inf
            self._listed_since = min(self._listed_since, reached)

    def _list(self, path: str, **parameters: str | int) -> list[Pull]:
        pulls = self._client.get(f"{self._client.path}/{path}", list[Pull], per_page=PAGE_SIZE, **parameters)
        if pulls is None:  # if this were cached as "there are none", it would outlast the missing permission
            raise OwnbenchError(
                f"the pull requests of {self._client.hosted} cannot be read.",
                "sign in with read access to them or, if the repository has none, give the path of a clone",
            )
        return pulls

    def _read(self, number: int) -> None:
        pull = self._client.get(f"{self._client.path}/pulls/{number}", Pull)
        self._keep([pull] if pull else [])

    def _keep(self, pulls: Iterable[Pull]) -> None:
        # Asked about a commit, a fork also names its parent's pull requests, whose numbers are not its own.
        merged = (pull for pull in pulls if pull.merged_at and pull.base.repo.id == self._repository_id)
        if new := {p.number: p for p in merged if p.number not in self._cache.known.pulls or p.commits is not None}:
            self._cache.add(Facts(pulls=new))
