"""Looks over a repository before any code runs: its candidates, and what they will need."""

import contextlib
from collections import Counter
from dataclasses import dataclass

from ownbench.schemas.changes import Change, PullRequest, Rejection
from ownbench.schemas.errors import OwnbenchError, UnbuildableError
from ownbench.schemas.records import SandboxKind
from ownbench.schemas.requests import Selection
from ownbench.tasks.build.parts import detect_parts
from ownbench.tasks.mine.candidates import mine
from ownbench.tasks.recipes.languages import projects_at, recipe_at
from ownbench.tasks.repository import Repository
from ownbench.tasks.sandbox import PROVIDERS
from ownbench.tasks.sandbox.provider import missing_images
from ownbench.warehouse.workspace import Workspace


@dataclass(frozen=True)
class Survey:
    repo: str
    repository: Repository
    changes: tuple[Change, ...]
    rejections: tuple[tuple[PullRequest, Rejection], ...]

    def base_images(self) -> set[str]:
        images = set()
        for change in self.changes:
            # Building records the reason.
            with contextlib.suppress(UnbuildableError):
                images |= {part.recipe.image for part in detect_parts(self.repository, change)}
        return images


def open_repository(workspace: Workspace, repo: str, revision: str) -> Repository:
    """Fetches it, and checks that each of its projects has a recipe. The caller holds the workspace's lock."""
    settings = workspace.settings().repo[repo]
    repository = Repository.fetch(workspace, settings.source)
    commit = repository.resolve(revision)
    for project in settings.project or projects_at(repository, commit, ()):
        recipe_at(repository, commit, project)
    return repository


def survey(workspace: Workspace, repo: str, selection: Selection) -> Survey:
    repository = open_repository(workspace, repo, selection.revision)
    settings = workspace.settings()
    examined = list(mine(repository, settings.repo[repo].project, selection, needs_tests=not settings.writes_tests))
    return Survey(
        repo,
        repository,
        changes=tuple(verdict for _, verdict in examined if isinstance(verdict, Change)),
        rejections=tuple((pull, verdict) for pull, verdict in examined if isinstance(verdict, Rejection)),
    )


def require_usable(surveys: list[Survey]) -> None:
    if any(found.changes for found in surveys):
        return
    reasons = Counter(rejection.reason for found in surveys for _, rejection in found.rejections)
    tally = "; ".join(f"{reason}: {count}" for reason, count in reasons.most_common())
    raise OwnbenchError(
        f"{', '.join(found.repo for found in surveys)} has no usable pull request among the {reasons.total()} "
        f"examined{f' ({tally})' if tally else ''}.",
        "a task needs a merged change to both source and tests; widen --pr or --since, read another branch with "
        "--rev, or try another repository",
    )


def require_sandbox(kind: SandboxKind, surveys: list[Survey], *, all_images: bool) -> None:
    """With `all_images` off, one that can be had is enough: the other tasks will fail their first gate."""
    PROVIDERS[kind].check()
    wanted = sorted({image for found in surveys for image in found.base_images()})
    missing = [image for image in wanted if not PROVIDERS[kind].can_have(image)]
    if missing and (all_images or missing == wanted):
        raise missing_images(missing)
