"""Looks over a repository before any code runs: its candidates, and what they will need."""

import contextlib
import shutil
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from ownbench.schemas.changes import Change, PullRequest, Rejection
from ownbench.schemas.errors import OwnbenchError, SandboxUnavailableError, UnbuildableError, UsageError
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
from ownbench.tasks.sandbox import PROVIDERS
from ownbench.tasks.sandbox.provider import missing_images
from ownbench.tasks.taskgen.quota import DifficultyQuota
from ownbench.warehouse import store
from ownbench.warehouse.store.catalog import Catalog
from ownbench.warehouse.workspace import Workspace

# A round that examines fewer pull requests than this is over too soon to need a progress bar.
QUIET_ROUND = 100
NOT_NEEDED = Rejection("was not needed for its tier", "Ask for more of that tier, or for this one with --pr.")


@dataclass(frozen=True)
class CandidateBatch:
    repo: str
    repository: RepoMirror
    changes: tuple[Change, ...]
    rejections: tuple[tuple[PullRequest, Rejection], ...]

    def recipes(self) -> Iterator[Recipe]:
        for change in self.changes:
            # Building records the reason.
            with contextlib.suppress(UnbuildableError):
                yield from (part.recipe for part in detect_projects(self.repository, change))


class CandidateSearch:
    """Hands out a repository's candidates: all at once, or with tiers to fill, in rounds."""

    def __init__(
        self, workspace: Workspace, repo: str, selection: Selection, sandbox: SandboxKind | None = None
    ) -> None:
        self.repo = repo
        self._workspace, self._selection, self._sandbox = workspace, selection, sandbox
        self._repository = open_repository(workspace, repo, selection.revision)
        self._head = self._repository.resolve(selection.revision)
        self._examined = self._examined_in_round = 0
        self._rejections: list[tuple[PullRequest, Rejection]] = []
        self._changes = self._mine()
        self._quota = DifficultyQuota(selection.tiers, self._changes, difficulty_of)
        self._handed_out: set[str] = set()

    def next_round(self, edited: Container[str] = ()) -> CandidateBatch:
        """The search is over when this has no changes. A task that a person has edited is never built again."""
        self._examined_in_round = 0
        try:
            while (drawn := self._draw()) and all(change.pull.task_id(self.repo) in edited for change in drawn):
                pass
        finally:
            if self._examined_in_round >= QUIET_ROUND:
                reporter.get().end()
        if not drawn:
            known = Catalog.of(self._workspace).candidates
            passed_over = (change.pull for change in self._quota.passed_over())
            self._rejections += [(p, NOT_NEEDED) for p in passed_over if (self.repo, p.merge_commit) not in known]
        rejections, self._rejections = tuple(self._rejections), []
        changes = tuple(change for change in drawn if change.pull.task_id(self.repo) not in edited)
        return CandidateBatch(self.repo, self._repository, changes, rejections)

    def shortfalls(self) -> Iterator[str]:
        found = self._found()
        for tier, wanted in self._selection.tiers.items():
            if found[tier] < wanted:
                yield f"{self.repo} gave {found[tier]} of the {wanted} {tier} tasks, and has no more candidates."

    def record_repo_stats(self) -> None:
        earlier = [
            repo_stats
            for repo_stats in store.Reader(self._workspace).read_log(RepoStats)
            if repo_stats.repo == self.repo
        ]
        if not earlier or earlier[-1].head_commit != self._head:
            merged = count_merged(self._history)
            store.write(self._workspace, RepoStats(repo=self.repo, head_commit=self._head, merged_prs=merged))

    @cached_property
    def _history(self) -> list[Merged]:
        return read_history(self._repository, self._head)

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
        for pull, verdict in mine(
            self._repository,
            repo.project,
            self._selection,
            needs_tests=needs_tests,
            and_others=repo.detect_projects,
            history=self._history,
        ):
            self._show_progress()
            if isinstance(verdict, Change):
                yield verdict
            else:
                self._rejections.append((pull, verdict))

    def _show_progress(self) -> None:
        """Counts towards the end of the history, though a search stops as soon as it has enough."""
        self._examined += 1
        self._examined_in_round += 1
        if self._examined_in_round == QUIET_ROUND:
            left = max(len(self._history) - self._examined, 0)
            reporter.get().begin(f"Examining the history of {self.repo}", left)
        elif self._examined_in_round > QUIET_ROUND:
            reporter.get().advance(None)


def open_repository(workspace: Workspace, repo: str, revision: str) -> RepoMirror:
    """Fetches it, and checks that each of its projects has a recipe. The caller holds the workspace's lock."""
    if (settings := workspace.settings().repo.get(repo)) is None:
        raise UsageError(f"{workspace.settings_file} names no repository {repo}.", "add it with `ownbench init REPO`")
    repository = RepoMirror.fetch(workspace, settings.source)
    recipes_at(repository, repository.resolve(revision), settings.project)
    return repository


def survey(workspace: Workspace, repo: str, selection: Selection) -> CandidateBatch:
    return CandidateSearch(workspace, repo, selection).next_round()


def no_candidates_error(candidate_batches: Sequence[CandidateBatch]) -> OwnbenchError:
    reasons = Counter(rejection.reason for found in candidate_batches for _, rejection in found.rejections)
    tally = "; ".join(f"{reason}: {count}" for reason, count in reasons.most_common())
    return OwnbenchError(
        f"{', '.join(found.repo for found in candidate_batches)} has no usable pull request among the {reasons.total()} "
        f"examined{f' ({tally})' if tally else ''}.",
        "a task needs a merged change to both source and tests; widen --pr or --since, read another branch with "
        "--rev, or try another repository",
    )


def require_sandbox(kind: SandboxKind, candidate_batches: Sequence[CandidateBatch], *, for_all: bool) -> None:
    """With `for_all` off, one recipe that can run is enough: the other tasks will fail their first gate."""
    PROVIDERS[kind].check()
    recipes = [recipe for found in candidate_batches for recipe in found.recipes()]
    if kind is SandboxKind.LOCAL:
        lacks = [[name for name in recipe.programs if not shutil.which(name)] for recipe in recipes]
    else:
        absent = {image for image in {recipe.image for recipe in recipes} if not PROVIDERS[kind].can_have(image)}
        lacks = [[recipe.image] if recipe.image in absent else [] for recipe in recipes]
    missing = sorted({name for names in lacks for name in names})
    if missing and (for_all or all(lacks)):
        raise _missing_programs(missing) if kind is SandboxKind.LOCAL else missing_images(missing)


def _missing_programs(names: Sequence[str]) -> SandboxUnavailableError:
    return SandboxUnavailableError(
        f"the local sandbox needs {' and '.join(names)}, which this machine does not have.",
        "install that and put it on PATH, or use --sandbox docker",
    )
