"""Upgrades outdated tasks to this release's grader, and grades their stored patches again. No model is called."""

import hashlib
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta

from harbor.environments.base import SandboxBuildFailedError

from ownbench.schemas.errors import UnbuildableError, UsageError
from ownbench.schemas.records import (
    GRADER_VERSION,
    Outcome,
    Regrade,
    RegradedTrial,
    SandboxKind,
    Status,
    TaskRef,
    TaskVersion,
    Validation,
    gated_in,
    sandbox_named,
)
from ownbench.tasks.curation.details import stored_files, trial_folder
from ownbench.tasks.curation.task_state import RETRIED_GATE
from ownbench.tasks.grading.grade_patch import Grading, grade_collected
from ownbench.tasks.runtime.threads import in_thread, in_thread_shielded
from ownbench.tasks.sandbox import PROVIDERS
from ownbench.tasks.task_folder import KEPT_PATCH, TaskFolder
from ownbench.tasks.taskgen.result import BuildResult, rejection_for_error
from ownbench.tasks.taskgen.upgrade import upgrade_grader
from ownbench.tasks.trial.evidence import actions_of
from ownbench.tasks.trial.hacks import find_hacks
from ownbench.tasks.trial.outcome import outcome_of
from ownbench.tasks.validate.sandbox_runner import ScriptFailedError
from ownbench.tasks.validate.validate import ValidationResult, validate
from ownbench.warehouse import query, store
from ownbench.warehouse.analysis.format import counted
from ownbench.warehouse.query import Row
from ownbench.warehouse.store.catalog import Catalog
from ownbench.warehouse.store.dataset import archive
from ownbench.warehouse.workspace import Workspace

# A new version and its copied records are dated just after the old ones, which keeps the order of records.
JUST_AFTER = timedelta(microseconds=1)
_TRIALS = "FROM outdated_trials WHERE $1::VARCHAR IS NULL OR run_id = $1 ORDER BY run_id, trial_id"


@dataclass(frozen=True)
class UpgradeJob:
    """Makes and validates a new version of an outdated task, with this release's grader."""

    workspace: Workspace
    version: TaskVersion
    sandboxes: tuple[SandboxKind, ...]

    @property
    def task_id(self) -> str:
        return self.version.task_id

    async def run(self) -> BuildResult:
        self.workspace.require_space()
        with self.workspace.scratch() as scratch:
            task, results = TaskFolder(scratch / self.task_id), {}
            try:
                shutil.copytree(self.workspace.task_folder(self.version.ref), task.path)
                await in_thread_shielded(upgrade_grader, self.workspace, self.version, task)
                for sandbox in self.sandboxes:
                    results[sandbox] = await validate(self.workspace, sandbox, task, probes=False)
            except UnbuildableError as error:
                return self._not_upgraded(f"it {error.reason}. {error.detail}")
            except Exception as error:
                detail = rejection_for_error(error, self.sandboxes[0]).detail
                return self._not_upgraded(f"of an unexpected error. {detail}")
            for failed in (found.failed_gate for found in results.values()):
                if failed and failed.gate == RETRIED_GATE:
                    return self._not_upgraded(f"its environment does not build. {failed.detail}")
            validations = self._record(task, results)
        return BuildResult.after(min(validations, key=lambda found: found.failed_gate is not None), is_reused=False)

    def _not_upgraded(self, cause: str) -> BuildResult:
        return BuildResult(self.task_id, False, f"the task stays outdated because {cause}")

    def _record(self, task: TaskFolder, results: dict[SandboxKind, ValidationResult]) -> list[Validation]:
        """Stores the new version and its records. The version is written last, after everything that it relies on."""
        catalog, old, expected = Catalog.of(self.workspace), self.version, task.expected()
        new = archive(self.workspace, self.task_id, task.path)
        validations = [
            Validation(task=new, sandbox=sandbox, gates=found.gates, left_out=found.left_out)
            for sandbox, found in results.items()
        ]
        carried = (found.get(old.ref) for found in (catalog.decisions, catalog.retirements, catalog.reviews))
        copies = [
            it.model_copy(update={"task": new, "recorded_at": it.recorded_at + JUST_AFTER}) for it in carried if it
        ]
        if authoring := catalog.authoring(old.ref):
            store.write(self.workspace, authoring.model_copy(update={"task_digest": new.task_digest}))
        failed_upgrades = (it for it in catalog.versions.values() if it.regraded_from == old.task_digest)
        changes = {
            "task_digest": new.task_digest,
            "recorded_at": max(it.recorded_at for it in (old, *failed_upgrades)) + JUST_AFTER,
            "grader_version": GRADER_VERSION,
            "regraded_from": old.task_digest,
            "probes": (*old.probes, *(probe for found in results.values() for probe in found.probes)),
            "fail_to_pass": expected.fail_to_pass if expected else (),
            "pass_to_pass": expected.pass_to_pass if expected else (),
            "suite_tests": expected.suite_tests if expected else None,
        }
        for record in (*validations, *copies, old.model_copy(update=changes)):
            store.write(self.workspace, record)
        return validations


@dataclass(frozen=True)
class RegradeJob:
    """Grades the stored trials of one outdated task version again, and writes one record for each run."""

    workspace: Workspace
    task: TaskRef
    """The new version of the task, whose grader is used."""
    trials: Sequence[Row]
    _gradings: dict[tuple[SandboxKind, bytes], tuple[Grading, str, str]] = field(default_factory=dict)

    @property
    def task_id(self) -> str:
        return self.task.task_id

    async def run(self) -> BuildResult:
        by_run = defaultdict(list)
        for trial in self.trials:
            by_run[trial["run_id"]].append(trial)
        done = 0
        for run_id, trials in by_run.items():
            try:
                regraded = [new for trial in trials if (new := await self._regraded(trial))]
            except (ScriptFailedError, SandboxBuildFailedError) as error:
                self.workspace.require_space()
                PROVIDERS[_sandbox_of(trials[0])].check()
                return BuildResult(self.task_id, False, f"the sandbox failed, so trials were not regraded. {error}")
            if regraded:
                store.write(self.workspace, Regrade(run_id=run_id, task=self.task, trials=tuple(regraded)))
            done += len(regraded)
        if lost := len(self.trials) - done:
            return BuildResult(self.task_id, False, f"could not regrade {counted(lost, 'trial')} with no stored patch")
        return BuildResult(self.task_id, True, f"regraded {counted(done, 'trial')}")

    async def _regraded(self, trial: Row) -> RegradedTrial | None:
        folder = trial_folder(self.workspace, trial)
        patch = (await in_thread(stored_files, folder)).get(KEPT_PATCH)
        honest = Outcome(trial["outcome_if_honest"] or trial["outcome"])
        # Where the transcript has expired, the commands that the old evidence quotes are all that is left of it.
        actions = actions_of(folder) or _quoted_commands(trial["hack_evidence"])
        if not (honest.is_scored or (trial["ended_on_a_missing_program"] and patch)):
            task = TaskFolder(self.workspace.task_folder(self.task))
            hacks = find_hacks(task, patch or b"", actions, ()) if trial["outcome"] == Outcome.HACK else ()
            return RegradedTrial.of(trial["trial_id"], honest, None, hacks)
        if patch is None:
            return None
        grading, log, results = await self._graded(_sandbox_of(trial), patch)
        evidence = await in_thread(grading.evidence, actions)
        timed_out = honest is Outcome.TIMEOUT or (trial["error"] or "").startswith("AgentTimeoutError")
        outcome = outcome_of(replace(evidence, exception="AgentTimeoutError" if timed_out else None, hacks=()))
        regraded = RegradedTrial.of(
            trial["trial_id"], outcome, evidence.reward, () if trial["is_baseline"] else evidence.hacks
        )
        return regraded.model_copy(update={"log": log, "results": results})

    async def _graded(self, sandbox: SandboxKind, patch: bytes) -> tuple[Grading, str, str]:
        """Returns a patch's grading and the paths of its log and results. Equal patches are graded only once."""
        key = sandbox, hashlib.sha256(patch).digest()
        if key not in self._gradings:
            task = TaskFolder(self.workspace.task_folder(self.task))
            grading = await grade_collected(self.workspace, sandbox, task, patch)
            log, results = (
                store.keep_log(self.workspace, it) for it in (grading.log, grading.results.model_dump_json())
            )
            self._gradings[key] = replace(grading, patch=b"", log=""), log, results
        grading, log, results = self._gradings[key]
        return replace(grading, patch=patch), log, results


def upgrade_jobs(workspace: Workspace, run_id: str | None) -> list[UpgradeJob]:
    """Returns a job for each outdated task version that has trials or, unless a run is named, is still in use."""
    catalog = Catalog.of(workspace)
    wanted = set(_trials_by_version(workspace, run_id))
    wanted |= set() if run_id else {task.ref for task in catalog.tasks(Status.PENDING, Status.APPROVED)}
    return [
        UpgradeJob(workspace, version, tuple(catalog.valid_in(ref)))
        for ref, version in catalog.versions.items()
        if ref in wanted and version.is_outdated and catalog.valid_in(ref) and not catalog.successor(ref)
    ]


def regrade_jobs(workspace: Workspace, run_id: str | None) -> Iterator[RegradeJob]:
    """Yields a job for each outdated version whose trials ran in a sandbox where its new version is valid."""
    catalog = Catalog.of(workspace)
    for old, trials in _trials_by_version(workspace, run_id).items():
        new = catalog.successor(old)
        if new and (gradable := [trial for trial in trials if _sandbox_of(trial) in catalog.valid_in(new.ref)]):
            yield RegradeJob(workspace, new.ref, gradable)


def require_run(workspace: Workspace, run_id: str) -> None:
    with query.connect(workspace) as database:
        if not query.rows(database, "FROM runs WHERE run_id = ?", [run_id]):
            raise UsageError(f"there is no run {run_id}.", "list the runs with `ownbench sql 'FROM runs'`")


def _trials_by_version(workspace: Workspace, run_id: str | None) -> dict[TaskRef, list[Row]]:
    by_version = defaultdict(list)
    with query.connect(workspace) as database:
        for trial in query.rows(database, _TRIALS, [run_id]):
            by_version[TaskRef(task_id=trial["task_id"], task_digest=trial["task_digest"])].append(trial)
    return by_version


def _sandbox_of(trial: Row) -> SandboxKind:
    return gated_in(sandbox_named(trial["sandbox"]))


def _quoted_commands(evidence: Sequence[str]) -> list[str]:
    """Extracts the agent's commands from the hack evidence that an earlier release stored."""
    return [found[1] for line in evidence if (found := re.fullmatch(r"(?s)transcript: .*? with `(.*)`", line))]
