"""Walks history from the newest work back, until it has the candidates asked for."""

from collections.abc import Iterator, Sequence

from git import GitCommandError

from ownbench.schemas.changes import Change, PullRequest, Rejection
from ownbench.schemas.errors import UnbuildableError, UsageError
from ownbench.schemas.requests import Selection
from ownbench.schemas.settings import ProjectSettings
from ownbench.tasks.mine.history import Merged, read_history
from ownbench.tasks.mine.screening import screen
from ownbench.tasks.mine.split import changed_files, projects_touched, split
from ownbench.tasks.recipes.languages import projects_at
from ownbench.tasks.repository import Repository


def mine(
    repository: Repository, listed: Sequence[ProjectSettings], selection: Selection, *, needs_tests: bool = True
) -> Iterator[tuple[PullRequest, Change | Rejection]]:
    """Every piece of merged work that is examined, with its patches or the reason that it has none."""
    history = read_history(repository, repository.resolve(selection.revision))
    if missing := set(selection.numbers) - {work.number for work in history}:
        raise UsageError(
            f"no commit in the history of {repository.source} says that it merged #{min(missing)}.",
            "check the number, fetch the latest commits, or name the branch that has it with --rev",
        )
    examined = 0
    for work, rejection in screen(history):
        if examined == selection.limit:
            return
        if _is_selected(work.pull, selection):
            verdict, counts = (rejection, False) if rejection else _examine(repository, work, listed, needs_tests)
            examined += counts
            yield work.pull, verdict


def count_merged(repository: Repository, revision: str) -> int:
    """How many pieces of work the whole history holds, by git alone. A merge of one branch into another is none."""
    return sum(not work.joins_lines for work in read_history(repository, repository.resolve(revision)))


def _is_selected(pull: PullRequest, selection: Selection) -> bool:
    if selection.since and pull.merged_at.date() < selection.since:
        return False
    return not selection.numbers or pull.number in selection.numbers


def _examine(
    repository: Repository, work: Merged, listed: Sequence[ProjectSettings], needs_tests: bool
) -> tuple[Change | Rejection, bool]:
    """The verdict, and whether the work changes both tests and source."""
    if (base := work.base) is None:
        return Rejection("is a first commit", "There is no earlier tree for an agent to start from."), False
    projects = None
    try:
        files = changed_files(repository, base, work.commit.id)
        projects = projects_touched(files, projects_at(repository, work.commit.id, listed), needs_tests=needs_tests)
        return split(repository, work, base, files, projects), True
    except UnbuildableError as error:
        return Rejection(error.reason, error.detail), projects is not None
    except GitCommandError as error:
        detail = f"Check the repository with `git fsck`. Git said: {error.stderr.strip()}"
        return Rejection("cannot be split", detail), projects is not None
