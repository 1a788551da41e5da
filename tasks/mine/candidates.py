"""Walks history from the newest work back, until it has the candidates asked for."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from git import GitCommandError

from ownbench.schemas.changes import Change, PullRequest, Rejection
from ownbench.schemas.errors import UnbuildableError, UsageError
from ownbench.schemas.requests import Selection
from ownbench.schemas.settings import ProjectSettings
from ownbench.tasks.code.file_roles import roles_of
from ownbench.tasks.github import client_for
from ownbench.tasks.mine.diffs import Diffs
from ownbench.tasks.mine.history import Merged, read_history
from ownbench.tasks.mine.inline import with_inline_tests_apart
from ownbench.tasks.mine.moving_tree import MovingTree
from ownbench.tasks.mine.one_sided import one_sided
from ownbench.tasks.mine.screening import Screen
from ownbench.tasks.mine.split import ChangedFile, projects_touched, split
from ownbench.tasks.repo.mirror import RepoMirror
from ownbench.tasks.repo.snapshot import Snapshot
from ownbench.tasks.runtime.progress import stop_if_cancelled

if TYPE_CHECKING:
    from ownbench.tasks.mine.github.attribution import Attribution


def mine(
    repository: RepoMirror,
    listed: Sequence[ProjectSettings],
    selection: Selection,
    *,
    needs_tests: bool = True,
    and_others: bool = False,
    history: Sequence[Merged] | None = None,
) -> Iterator[tuple[PullRequest, Change | Rejection]]:
    """Every piece of merged work that is examined, with its patches or the reason that it has none.

    `history` is that of the selection's revision, if the caller has read it already.
    """
    history = history or read_history(repository, repository.resolve(selection.revision))
    screen, github = Screen(history), _github(repository, history)
    diffs = Diffs(repository, [work for work in history if work.base and not screen.rejection(work)])
    tree, examined = MovingTree(repository, diffs, listed, and_others=and_others), 0
    for work in _selected(repository, history, screen, github, selection):
        stop_if_cancelled()
        rejection = screen.rejection(work)
        verdict, counts = (rejection, False) if rejection else _judge(repository, work, diffs, tree, needs_tests)
        if github and isinstance(verdict, Change):
            verdict = replace(verdict, pull=github.with_issues(verdict.pull))
        yield verdict.pull if isinstance(verdict, Change) else work.pull, verdict
        examined += counts
        if examined == selection.limit:
            return


def count_merged(history: Sequence[Merged]) -> int:
    """How many pieces of work the whole history holds, by git alone. A merge of one branch into another is none."""
    return sum(not work.joins_lines for work in history)


def _github(repository: RepoMirror, history: Sequence[Merged]) -> "Attribution | None":
    if not (repository.github_id and (client := client_for(repository.source))):
        return None
    # PyGithub is slow to import.
    from ownbench.tasks.mine.github.attribution import Attribution

    return Attribution(repository, repository.github_id, client, history)


def _selected(
    repository: RepoMirror, history: Sequence[Merged], screen: Screen, github: "Attribution | None", chosen: Selection
) -> Iterable[Merged]:
    def is_recent(work: Merged) -> bool:
        return chosen.since is None or work.pull.merged_at.date() >= chosen.since

    if not chosen.numbers:
        recent = list(filter(is_recent, history))
        return filter(is_recent, github.correct(recent)) if github else map(screen.renumbered, recent)
    found = github.correct(history, chosen.numbers) if github else map(screen.renumbered, history)
    picked = [work for work in found if work.number in chosen.numbers]
    if missing := set(chosen.numbers) - {work.number for work in picked}:
        raise UsageError(
            f"no commit in the history of {repository.source} is known to have merged #{min(missing)}.",
            "check the number, fetch the latest commits, or name the branch that has it with --rev"
            + ("" if github else "; only GitHub knows the number of a rebased one, so give the source as OWNER/NAME"),
        )
    return filter(is_recent, picked)


def _judge(
    repository: RepoMirror, work: Merged, diffs: Diffs, tree: MovingTree, needs_tests: bool
) -> tuple[Change | Rejection, bool]:
    """The verdict, and whether the work changes both tests and source."""
    if (base := work.base) is None:
        return Rejection("is a first commit", "There is no earlier tree for an agent to start from."), False
    try:
        tree.move_to(work.commit.id)
        changed = diffs.between(base, work.commit.id)
        if rejection := one_sided(tree, changed, needs_tests=needs_tests):
            return rejection, False
        present = tree.detection().projects
        verdict, counts = _examine(repository, work, base, changed, present, needs_tests)
        # A task must not depend on which other commits were examined.
        if counts and (own := tree.own_projects()) != present:
            return _examine(repository, work, base, changed, own, needs_tests)
    except GitCommandError as error:
        return _damaged(error), False
    return verdict, counts


def _examine(
    repository: RepoMirror,
    work: Merged,
    base: str,
    changed: Sequence[ChangedFile],
    present: Sequence[ProjectSettings],
    needs_tests: bool,
) -> tuple[Change | Rejection, bool]:
    projects = None
    try:
        before, after = Snapshot(repository, base), Snapshot(repository, work.commit.id)
        files = with_inline_tests_apart(before, after, changed, present)
        roles = roles_of(before, after, present, [file.path for file in files])
        projects = projects_touched(files, roles, present, needs_tests=needs_tests)
        return split(repository, work, base, files, roles, projects), True
    except UnbuildableError as error:
        return Rejection(error.reason, error.detail), projects is not None
    except GitCommandError as error:
        return _damaged(error), projects is not None


def _damaged(error: GitCommandError) -> Rejection:
    return Rejection("cannot be split", f"Check the repository with `git fsck`. Git said: {error.stderr.strip()}")
