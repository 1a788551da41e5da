"""Corrects git's reading of a history by what GitHub knows: where each pull request begins, and what it says."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ownbench.schemas.changes import PullRequest
from ownbench.tasks.github.client import Client
from ownbench.tasks.mine.commits import Commit
from ownbench.tasks.mine.github.cache import Cache
from ownbench.tasks.mine.github.issues import issues_of
from ownbench.tasks.mine.github.pulls import Pulls
from ownbench.tasks.mine.github.rebases import copies_of, original_commits
from ownbench.tasks.mine.github.replies import Pull
from ownbench.tasks.mine.history import Description, Merged, is_long_lived
from ownbench.tasks.repo.mirror import RepoMirror


class Attribution:
    """Asks nothing until a piece of work is drawn."""

    def __init__(self, repository: RepoMirror, repository_id: int, client: Client, history: Sequence[Merged]) -> None:
        self._repository, self._client = repository, client
        self._cache = Cache(repository.path / f"github-{repository_id}.jsonl")
        self._pulls = Pulls(client, self._cache, repository_id)
        self._unclaimed = {part.id: part for work in history if not work.commit.is_merge for part in work.parts}
        """The commits that lie on a line, and are part of no work that was drawn."""

    def correct(self, works: Sequence[Merged], numbers: Sequence[int] = ()) -> Iterator[Merged]:
        """Newest first. What git took for one piece may be several, or the end of a longer one.

        Given numbers, it passes over each commit at which none of those pull requests arrived.
        """
        arrivals = {pull.merge_commit_sha for pull in map(self._pulls.numbered, numbers) if pull}
        for work in works:
            for commit in [work.commit] if work.commit.is_merge else reversed(work.parts):
                if numbers and commit.id not in arrivals:
                    continue
                if commit.is_merge:
                    yield _described(work, self._pulls.at(commit))
                elif commit.id in self._unclaimed:
                    yield self._ending_at(commit, work.parts)

    def with_issues(self, pull: PullRequest) -> PullRequest:
        if known := self._cache.known.pulls.get(pull.number or 0):
            return replace(pull, issues=issues_of(known, self._client, self._cache))
        return pull

    def _ending_at(self, last: Commit, guess: Sequence[Commit]) -> Merged:
        """`guess` is the series that git alone would take the commit to be in."""
        pull = self._pulls.at(last)
        series = self._series_of(pull, last) if pull else None
        if series is None:
            series = list(self._line_from(last, within=guess))
        elif pull and _joins_lines(pull, series):
            pull, series = None, [last]
        for commit in series:
            del self._unclaimed[commit.id]
        return _described(Merged(last, None, next(iter(series[-1].parents), None), tuple(series[::-1])), pull)

    def _series_of(self, pull: Pull, last: Commit) -> list[Commit] | None:
        """Newest first. None if GitHub has lost the commits that would tell a squash from a rebase."""
        if len(list(itertools.islice(self._line_from(last), 2))) == 1:
            return [last]
        if pull.head.sha == last.id:  # a fast-forward
            return list(itertools.islice(self._line_from(last), self._pulls.count_commits(pull)))
        if not (originals := original_commits(self._repository, self._client, pull, last)):
            return None
        return copies_of(self._repository, originals, self._line_from(last)) or [last]

    def _line_from(self, commit: Commit, within: Sequence[Commit] | None = None) -> Iterator[Commit]:
        """The commit and its ancestors, back to a merge or to where another pull request arrived."""
        yield commit
        while commit.parents and (parent := self._unclaimed.get(commit.parents[0])):
            if (within is not None and parent not in within) or self._pulls.at(parent):
                return
            yield (commit := parent)


def _joins_lines(pull: Pull, series: Sequence[Commit]) -> bool:
    """Whether it rebased a branch with pull requests of its own, whose work is then examined piece by piece."""
    is_line = pull.head.repo == pull.base.repo and is_long_lived(pull.head.ref)
    return is_line and any(commit.number not in (None, pull.number) for commit in series)


def _described(work: Merged, pull: Pull | None) -> Merged:
    """Where GitHub knows of no pull request, a number in the message is an issue's, or another repository's."""
    if pull is None:
        return replace(work, number=None)
    is_bot = pull.user is not None and pull.user.type == "Bot"
    labels = tuple(label.name for label in pull.labels)
    return replace(work, number=pull.number, description=Description(pull.title.strip(), pull.body, labels, is_bot))
