"""Takes one candidate from its patches to a recorded task or a recorded reason."""

import errno
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import batched
from pathlib import Path

from ownbench.schemas.changes import Change, Rejection
from ownbench.schemas.errors import OwnbenchError, UnbuildableError
from ownbench.schemas.records import Role, SandboxKind, TaskVersion, Validation
from ownbench.schemas.requests import BuildRequest
from ownbench.tasks.author.loop import Refinement
from ownbench.tasks.author.draft_builder import Workshop
from ownbench.tasks.build.pinning import uv_runner
from ownbench.tasks.build.task import write_task
from ownbench.tasks.task_folder import Draft, TaskFolder
from ownbench.tasks.curation.task_state import Ledger
from ownbench.tasks.llm.model import Model, models_for
from ownbench.tasks.runtime.progress import stop_if_cancelled
from ownbench.tasks.repo.mirror import Repository
from ownbench.tasks.sandbox import PROVIDERS
from ownbench.tasks.runtime.threads import to_the_end
from ownbench.tasks.taskgen.search import Survey
from ownbench.tasks.validate.gates import whole_suite_runs
from ownbench.tasks.validate.validate import validate
from ownbench.warehouse.store import batches
from ownbench.warehouse import store
from ownbench.warehouse.store.catalog import Catalog
from ownbench.warehouse.workspace import Workspace

NO_TESTS = Rejection("changes no tests", "The author has written none that pass the gates.")
OLD_SETTINGS = "it keeps the settings that it was decided on with, unless it is built with --retry"
REGRADE_FIRST = "holds the grader of an earlier release; run `ownbench regrade`, and then build again"
NOT_LOCALLY = "holds tests or commands that a model wrote, which only the docker sandbox runs"


@dataclass(frozen=True)
class Fate:
    task_id: str
    is_valid: bool
    detail: str

    @classmethod
    def after(cls, validation: Validation, *, is_reused: bool) -> "Fate":
        failed = validation.failed_gate
        detail = f"failed {failed.gate}: {failed.detail}" if failed else "valid"
        if is_reused:
            detail += " (Found earlier; --retry checks again.)" if failed else ", as found earlier"
        if not failed:
            detail += "".join(
                f". {gate.detail[:-1]}" for gate in validation.gates if gate.gate == whole_suite_runs.__name__
            )
        return cls(validation.task.task_id, failed is None, detail)


@dataclass(frozen=True)
class CandidateJob:
    ledger: Ledger
    repository: Repository
    change: Change
    sandbox: SandboxKind
    retry_failures: bool
    models: Mapping[Role, Model] = field(default_factory=dict)

    @property
    def task_id(self) -> str:
        return self.ledger.task_id

    async def run(self) -> Fate:
        """Only a fault of the machine is raised; whatever else breaks becomes this candidate's reason."""
        ledger = self.ledger
        remarks: list[str] = []
        if self._kept and not ledger.may_run_in(self.sandbox):
            return Fate(ledger.task_id, False, NOT_LOCALLY)
        if self._kept and self._kept.is_outdated and ledger.is_valid and not self._standing:
            return Fate(ledger.task_id, False, REGRADE_FIRST)
        notes = [OLD_SETTINGS] if self._kept and self._kept.settings_digest != self.change.settings_digest else []
        ledger.workspace.require_space()
        outcome: Validation | Rejection
        with ledger.workspace.scratch() as scratch:
            try:
                outcome = await self._settle(scratch / ledger.task_id)
            except UnbuildableError as error:
                outcome = Rejection(error.reason, error.detail)
            except Exception as error:
                return self._reject(unexpected(error, self.sandbox), [])
            if self.models:
                outcome, remarks = await self._refine(outcome, scratch)
        if isinstance(outcome, Rejection):
            return self._reject(outcome, remarks)
        fate = Fate.after(outcome, is_reused=outcome in ledger.validations)
        return replace(fate, detail="; ".join([fate.detail, *remarks, *notes]))

    @property
    def _standing(self) -> Validation | None:
        return self.ledger.verdict_in(self.sandbox, retry_failures=self.retry_failures)

    @property
    def _kept(self) -> TaskVersion | None:
        keeps = self.ledger.keeps_its_task(self.change.settings_digest, even_if_decided=not self.retry_failures)
        version = self.ledger.version
        # One that never passed its gates can be written anew at no loss.
        return version if keeps and version and (self.ledger.is_valid or not version.is_outdated) else None

    async def _settle(self, path: Path) -> Validation:
        ledger, settings_digest, edit_digest = self.ledger, self.change.settings_digest, None
        standing = self._standing
        if kept := self._kept:
            settings_digest, edit_digest = kept.settings_digest, kept.edit_digest
        if not (standing and kept):
            draft = await to_the_end(self._draft, kept, path)
            if not (standing and ledger.is_unchanged(draft)):
                findings = await validate(ledger.workspace, self.sandbox, draft.folder)
                draft = replace(draft, probes=findings.probes or draft.probes)
                return ledger.record(
                    draft, settings_digest, self.sandbox, findings.gates, findings.left_out, edit_digest
                )
        ledger.accept()
        return standing

    def _draft(self, kept: TaskVersion | None, path: Path) -> Draft:
        if kept:
            shutil.copytree(self.ledger.workspace.task_folder(kept.ref), path)
            return Draft(TaskFolder(path), kept.language, kept.difficulty, kept.warnings, kept.probes)
        if not self.change.hidden_tests:
            raise UnbuildableError(NO_TESTS.reason, NO_TESTS.detail)
        workspace = self.ledger.workspace
        return write_task(self.repository, self.change, path, workspace.cache, uv_runner(workspace, self.sandbox))

    async def _refine(self, outcome: Validation | Rejection, scratch: Path) -> tuple[Validation | Rejection, list[str]]:
        """The mined task is on record by now, so it stands whatever happens here."""
        ledger = self.ledger
        if isinstance(outcome, Validation) and outcome not in ledger.validations:
            ledger = ledger.reopened()
        workshop = Workshop(ledger.workspace, self.repository, self.change, ledger.task_id, self.sandbox, scratch)
        refinement = Refinement(self.models, workshop, ledger, outcome, self.retry_failures)
        try:
            await refinement.run()
        except Exception as error:
            fault = unexpected(error, self.sandbox)
            refinement.remarks.append(f"authoring or review {fault.reason}. {fault.detail}")
        return refinement.outcome, refinement.remarks

    def _reject(self, rejection: Rejection, remarks: Sequence[str]) -> Fate:
        self.ledger.workspace.require_space()
        self.ledger.reject(rejection)
        detail = f"{rejection.reason}: {rejection.detail}"
        return Fate(self.ledger.task_id, False, f"{detail} ({'; '.join(remarks)})" if remarks else detail)


def unexpected(error: Exception, sandbox: SandboxKind) -> Rejection:
    """Raises the error again unless it is one task's alone."""
    is_disk_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    if isinstance(error, OwnbenchError) or is_disk_full:
        raise error
    PROVIDERS[sandbox].check()
    detail = f"The next `ownbench build` tries it again. {type(error).__name__}: {error}"
    return Rejection("met an unexpected error", " ".join(detail.split())[:600])


def jobs_for(workspace: Workspace, surveys: Sequence[Survey], request: BuildRequest) -> list[CandidateJob]:
    """Records the pull requests that mining ruled out, and gives a job for each of the others."""
    catalog, models = Catalog.of(workspace), models_for(workspace, request.build_id)
    for found in surveys:
        for batch in batched(found.rejections, batches.MAX_RECORDS):
            stop_if_cancelled()
            records = (Ledger.open(workspace, catalog, found.repo, pull).rejected(why) for pull, why in batch)
            store.write_batch(workspace, [record for record in records if record])
    return [
        CandidateJob(
            Ledger.open(workspace, catalog, found.repo, change.pull),
            found.repository,
            change,
            request.sandbox,
            retry_failures=request.retry_failures,
            models=models,
        )
        for found in surveys
        for change in found.changes
    ]


def require_valid(fates: Sequence[Fate]) -> frozenset[str]:
    """The ids of the valid tasks, of which there must be one."""
    if valid := frozenset(fate.task_id for fate in fates if fate.is_valid):
        return valid
    raise OwnbenchError(
        f"none of the {len(fates)} candidates became a valid task.",
        f"see why with `ownbench show {fates[0].task_id}`; override the recipe in ownbench.toml, or examine more "
        "with --limit",
    )
