"""Tries a repository's recipes at one commit: installs each project, and runs its whole suite once."""

import tempfile
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ownbench.schemas.changes import Change, PullRequest, Roles
from ownbench.schemas.errors import UnbuildableError
from ownbench.schemas.records import GateResult, SandboxKind
from ownbench.schemas.settings import ProjectSettings
from ownbench.tasks.build.pinning import uv_runner
from ownbench.tasks.build.projects import detect_projects, pinned_projects
from ownbench.tasks.build.task import write_environment
from ownbench.tasks.repo.mirror import RepoMirror
from ownbench.tasks.repo.snapshot import Snapshot
from ownbench.tasks.runtime.progress import begin_step
from ownbench.tasks.runtime.text import read_text
from ownbench.tasks.runtime.threads import in_thread_shielded
from ownbench.tasks.task_folder import LONGEST_SUITE_SECONDS, RunnerCall
from ownbench.tasks.taskgen.check_advice import RecipePart, parts_of, suggested_settings
from ownbench.tasks.taskgen.plan import require_sandbox
from ownbench.tasks.taskgen.recipe_search import RecipeResult, RecipeSearch
from ownbench.tasks.validate.gates import GateOutcome, environment_builds
from ownbench.tasks.validate.sandbox_runner import SandboxRunner
from ownbench.tasks.validate.session import ValidationSession
from ownbench.tasks.validate.validate import run_gate
from ownbench.tasks.verifier.junit import FAILED, PASSED, SKIPPED
from ownbench.warehouse.workspace import Workspace


@dataclass(frozen=True)
class ProjectCheck:
    """What came of trying one project's recipe. `check --json` prints these fields."""

    repo: str
    project: str
    commit: str
    works: bool
    parts: tuple[RecipePart, ...] = ()
    not_used: tuple[str, ...] = ()
    """A sentence for each thing in the repository's CI or Compose files that the recipe leaves out."""
    install_seconds: float | None = None
    test_seconds: float | None = None
    passed: int = 0
    skipped: int = 0
    failed_tests: tuple[str, ...] = ()
    error: str | None = None
    log: str = ""
    """The output of the last step, which is the one that failed if any did."""
    suggested_settings: str | None = None


@dataclass
class _SuiteRun:
    """Runs a project's whole suite as a gate, and keeps the results."""

    statuses: dict[str, str]
    seconds: float | None = None
    skipped_steps: tuple[str, ...] = ()

    async def suite_runs(self, session: ValidationSession) -> GateOutcome:
        (suite,) = session.plan.suites
        limit = suite.test_seconds or LONGEST_SUITE_SECONDS
        call = RunnerCall(project=suite.project, name="whole suite", arguments=(), seconds=limit)
        (report,) = await session.runner.run_tests([call], solved=True, rebuilds_all=True)
        self.statuses, self.seconds = report.statuses or {}, report.seconds
        self.skipped_steps, counts = tuple(session.runner.skipped_build_steps), Counter(self.statuses.values())
        if report.timed_out:
            return GateOutcome(False, f"The suite did not end within {limit} seconds.")
        if not counts[PASSED] or counts[FAILED] > counts[PASSED]:
            detail = "Most of the tests fail." if counts[PASSED] else "No test passes."
            return GateOutcome(False, detail if counts else "No test is reported.", suspects_recipe=True)
        return GateOutcome(True, "The suite runs.")


async def check_project(
    workspace: Workspace, repo: str, head: Snapshot, project: ProjectSettings, sandbox: SandboxKind
) -> ProjectCheck:
    """Installs one project at a commit and runs its suite, with the repairs and fallbacks that a build would try."""
    search = RecipeSearch(workspace, repo, head.repository, _no_change(head, project), sandbox)
    described = partial(ProjectCheck, repo, project.path, head.commit)
    with workspace.scratch() as scratch:
        try:
            result = await search.run(partial(_try_recipe, workspace, head.repository, sandbox, scratch))
        except UnbuildableError as error:
            advice = suggested_settings(repo, project, error.detail, language=None)
            return described(False, error=f"The project {error.reason}. {error.detail}", suggested_settings=advice)
    (build,) = detect_projects(head.repository, result.change)
    run, failed, found = result.built, result.failed_gate, search.chooser.found[project.path]
    job, log = result.change.ci_jobs.get(project.path), read_text(workspace.root / result.gates[-1].log)
    unused = [f"{it.source} is not followed, since it did not work." for it in found.jobs[:1] if it != job]
    unused += [f"A step fails in the sandbox, and is passed over: {step}" for step in run.skipped_steps]
    return described(
        failed is None,
        parts=tuple(parts_of(build, result.change)),
        not_used=tuple(dict.fromkeys((*found.skipped, *(job.skipped if job else ()), *unused))),
        install_seconds=result.gates[0].seconds,
        test_seconds=run.seconds,
        passed=sum(status == PASSED for status in run.statuses.values()),
        skipped=sum(status == SKIPPED for status in run.statuses.values()),
        failed_tests=tuple(test for test, status in run.statuses.items() if status == FAILED),
        error=_error_of(failed) if failed else None,
        log=log,
        suggested_settings=suggested_settings(repo, project, log, build.recipe.language) if failed else None,
    )


def _error_of(failed: GateResult) -> str:
    return "The install fails." if failed.gate == environment_builds.__name__ else failed.detail


def _no_change(head: Snapshot, project: ProjectSettings) -> Change:
    pull = PullRequest(None, head.commit, head.commit, head.committed_at, "")
    return Change(pull, head.commit, (project,), (), b"", b"", (), (), Roles(frozenset(), (), (), ()))


async def _try_recipe(
    workspace: Workspace, repository: RepoMirror, sandbox: SandboxKind, scratch: Path, change: Change
) -> RecipeResult[_SuiteRun]:
    begin_step("pinning the dependencies")
    run_uv, folder = uv_runner(workspace, sandbox), Path(tempfile.mkdtemp(dir=scratch))
    builds = await in_thread_shielded(pinned_projects, repository, change, workspace.cache, run_uv)
    require_sandbox(sandbox, [build.recipe for build in builds], for_all=True)
    draft = await in_thread_shielded(write_environment, repository, change, builds, folder / "check")
    session = ValidationSession.of(SandboxRunner(workspace, sandbox, draft.folder, folder))
    run, gates = _SuiteRun({}), []
    for gate in (environment_builds, run.suite_runs):
        gates.append((await run_gate(gate, session))[1])
        if not gates[-1].passed:
            break
    return RecipeResult(change, tuple(gates), run)
