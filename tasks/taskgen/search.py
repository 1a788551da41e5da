"""Searches a repository's history for candidates, without running any of its code."""

import contextlib
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from ownbench.schemas.changes import Change, PullRequest, Rejection
from ownbench.schemas.errors import OwnbenchError, UnbuildableError, UsageError
from ownbench.schemas.records import Difficulty, RepoStats, SandboxKind, Status
from ownbench.schemas.requests import Selection
from ownbench.tasks.build.difficulty import difficulty_of
from ownbench.tasks.build.projects import detect_projects
from ownbench.tasks.mine.candidates import count_merged, mine
from ownbench.tasks.mine.history import Merged, read_history
from ownbench.tasks.recipes.languages import recipes_at
from ownbench.tasks.recipes.recipe import Recipe
from ownbench.tasks.repo.mirror import RepoMirror
from ownbench.tasks.runtime.progress import reporter
from ownbench.tasks.taskgen.quota import DifficultyQuota
from ownbench.warehouse import store
from ownbench.warehouse.analysis.format import counted
from ownbench.warehouse.store.catalog import Catalog
from ownbench.warehouse.workspace import Workspace

# A round that examines fewer pull requests than this is over too soon to need a progress bar.
QUIET_ROUND = 100
NOT_NEEDED = Rejection(
    "was not needed for its tier", "Ask for more tasks of that tier, or for this pull request with --pr."
)


@dataclass(frozen=True)
class CandidateBatch:
    """The candidates that one round of a search found, and the pull requests that it ruled out."""

    repo: str
    repository: RepoMirror
    changes: tuple[Change, ...]
    rejections: tuple[tuple[PullRequest, Rejection], ...]

    def recipes(self) -> Iterator[Recipe]:
        """Yields the recipe of each project that a candidate changes."""
        for change in self.changes:
            # A candidate with no recipe is skipped here, and the build records why.
            with contextlib.suppress(UnbuildableError):
                yield from (part.recipe for part in detect_projects(self.repository, change))


class CandidateSearch:
    """Finds a repository's candidates: all at once, or in rounds if there are difficulty tiers to fill."""

    def __init__(
        self, workspace: Workspace, repo: str, selection: Selection, sandbox: SandboxKind | None = None
    ) -> None:
        self.repo = repo
        self._workspace, self._selection, self._sandbox = workspace, selection, sandbox
        self.reasons: Counter[str] = Counter()
        """How many pull requests were ruled out for each reason."""
        self._fetched: tuple[RepoMirror, str] | None = None
        self._examined = self._examined_in_round = 0
        self._rejections: list[tuple[PullRequest, Rejection]] = []
        self._changes: Iterator[Change] = self._mine()
        self._quota = DifficultyQuota(selection.tiers, self._changes, difficulty_of)
        self._handed_out: set[str] = set()

    def fetch(self) -> tuple[RepoMirror, str]:
        """Fetches the repository on first use, and checks that its projects have recipes. Returns it and its head."""
        if self._fetched is None:
            workspace = self._workspace
            if (settings := workspace.settings().repo.get(self.repo)) is None:
                cause = f"{workspace.settings_file} names no repository {self.repo}."
                raise UsageError(cause, "add it with `ownbench init REPO`")
            repository = RepoMirror.fetch(workspace, settings.source)
            recipes_at(repository, head := repository.resolve(self._selection.revision), settings.project)
            self._fetched = repository, head
        return self._fetched

    def preview(self) -> CandidateBatch:
        """Mines every candidate of a search that has no tiers, and keeps them for `next_round`."""
        changes = tuple(self._changes)
        self._end_progress()
        self._changes = iter(changes)
        return CandidateBatch(self.repo, self.fetch()[0], changes, tuple(self._rejections))

    def next_round(self, edited: Container[str] = ()) -> CandidateBatch:
        """Returns the next candidates, or none once the search is over. It leaves out the tasks that people edited."""
        try:
            while (drawn := self._draw()) and all(change.pull.task_id(self.repo) in edited for change in drawn):
                pass
        finally:
            self._end_progress()
        if not drawn:
            known = Catalog.of(self._workspace).candidates
            passed_over = (change.pull for change in self._quota.passed_over())
            self._rejections += [(p, NOT_NEEDED) for p in passed_over if (self.repo, p.merge_commit) not in known]
        rejections, self._rejections = tuple(self._rejections), []
        self.reasons.update(rejection.reason for _, rejection in rejections)
        changes = tuple(change for change in drawn if change.pull.task_id(self.repo) not in edited)
        return CandidateBatch(self.repo, self.fetch()[0], changes, rejections)

    def shortfalls(self) -> Iterator[str]:
        """Yields a sentence for each tier that has fewer valid tasks than were asked for."""
        found = self._found()
        for tier, wanted in self._selection.tiers.items():
            if found[tier] < wanted:
                tasks = counted(wanted, f"{tier} task")
                yield f"{self.repo} gave {found[tier]} of the {tasks} asked for, and has no more candidates."

    def record_repo_stats(self) -> None:
        """Records how many pull requests the repository has merged, unless that is on record for this head."""
        _, head = self.fetch()
        earlier = [stats for stats in store.Reader(self._workspace).read_log(RepoStats) if stats.repo == self.repo]
        if not earlier or earlier[-1].head_commit != head:
            store.write(
                self._workspace, RepoStats(repo=self.repo, head_commit=head, merged_prs=count_merged(self._history))
            )

    @cached_property
    def _history(self) -> list[Merged]:
        return read_history(*self.fetch())

    def _draw(self) -> list[Change]:
        drawn = self._quota.next_round(self._found()) if self._selection.tiers else list(self._changes)
        self._handed_out.update(change.pull.task_id(self.repo) for change in drawn)
        return drawn

    def _found(self) -> Counter[Difficulty]:
        catalog = Catalog.of(self._workspace)
        return Counter(
            task.difficulty
            for task in catalog.tasks(Status.PENDING, Status.APPROVED)
            if task.difficulty
            and task.task_id in self._handed_out
            and self._sandbox in (None, *catalog.valid_in(task.ref))
        )

    def _mine(self) -> Iterator[Change]:
        settings = self._workspace.settings()
        repo, needs_tests = settings.repo[self.repo], not settings.writes_tests
        for pull, found in mine(
            self.fetch()[0],
            repo.project,
            self._selection,
            needs_tests=needs_tests,
            and_others=repo.detect_projects,
            history=self._history,
        ):
            self._show_progress()
            if isinstance(found, Change):
                yield found
            else:
                self._rejections.append((pull, found))

    def _end_progress(self) -> None:
        if self._examined_in_round >= QUIET_ROUND:
            reporter.get().end()
        self._examined_in_round = 0

    def _show_progress(self) -> None:
        """Advances a progress bar whose total is the whole history, though a search stops once it has enough."""
        self._examined += 1
        self._examined_in_round += 1
        if self._examined_in_round == QUIET_ROUND:
            left = max(len(self._history) - self._examined, 0)
            reporter.get().begin(f"Examining the history of {self.repo}", left)
        elif self._examined_in_round > QUIET_ROUND:
            reporter.get().advance(None)


def no_candidates_error(searches: Sequence[CandidateSearch]) -> OwnbenchError:
    """Returns the error for a build that found no candidate, with the reasons why pull requests were ruled out."""
    reasons = sum((search.reasons for search in searches), Counter[str]())
    tally = "; ".join(f"{reason}: {count}" for reason, count in reasons.most_common())
    return OwnbenchError(
        f"there is no usable pull request among the {reasons.total()} examined in "
        f"{', '.join(search.repo for search in searches)}{f' ({tally})' if tally else ''}.",
        "a task needs a merged change to both source and tests; widen --pr or --since, read another branch with "
        "--rev, or try another repository",
    )
