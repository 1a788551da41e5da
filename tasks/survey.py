"""Looks over a repository before any code runs: its candidates, and what they will need."""

import contextlib
from collections import Counter
from dataclasses import dataclass

from ownbench.schemas.changes import Change, PullRequest, Rejection
from ownbench.schemas.errors import OwnbenchError, UnbuildableError
from ownbench.schemas.records import SandboxKind
from ownbench.schemas.requests import Selection
from ownbench.schemas.settings import ProjectSettings
from ownbench.tasks.build.task import detect_recipe
from ownbench.tasks.mine.candidates import mine
from ownbench.tasks.recipes import recipe_at
from ownbench.tasks.repository import Repository
from ownbench.tasks.sandbox import PROVIDERS
from ownbench.tasks.sandbox.provider import missing_images
from ownbench.warehouse.workspace import Workspace


@dataclass(frozen=True)
class Survey:
    repo: str
    repository: Repository
    projects: dict[str, ProjectSettings]
    changes: tuple[Change, ...]
    rejections: tuple[tuple[PullRequest, Rejection], ...]

    def base_images(self) -> set[str]:
        images = set()
        for change in self.changes:
            # Building records the reason.
            with contextlib.suppress(UnbuildableError):
                images.add(detect_recipe(self.repository, change, self.projects[change.project]).image)
        return images


def open_repository(workspace: Workspace, repo: str, revision: str) -> Repository:
    """Fetches it, and checks that each of its projects has a recipe. The caller holds the workspace's lock."""
    settings = workspace.settings().repo[repo]
    repository = Repository.fetch(workspace, settings.source)
    for project in settings.project:
        recipe_at(repository, repository.resolve(revision), project)
    return repository


def survey(workspace: Workspace, repo: str, selection: Selection) -> Survey:
    repository = open_repository(workspace, repo, selection.revision)
    projects = {project.path: project for project in workspace.settings().repo[repo].project}
    examined = list(mine(repository, list(projects), selection))
    return Survey(
        repo,
        repository,
        projects,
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
