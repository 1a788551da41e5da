"""Takes one candidate from its patches to a recorded task or a recorded reason."""

import errno
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ownbench.schemas.changes import Change, Rejection
from ownbench.schemas.errors import OwnbenchError, UnbuildableError
from ownbench.schemas.records import SandboxKind, Validation
from ownbench.schemas.requests import BuildRequest
from ownbench.tasks.build.task import write_task
from ownbench.tasks.layout import Draft, TaskFolder
from ownbench.tasks.ledger import Ledger
from ownbench.tasks.repository import Repository
from ownbench.tasks.sandbox import PROVIDERS
from ownbench.tasks.sandbox.threads import to_the_end
from ownbench.tasks.survey import Survey
from ownbench.tasks.validate.validation import validate
from ownbench.warehouse.catalog import Catalog
from ownbench.warehouse.workspace import Workspace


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
        return cls(validation.task.task_id, failed is None, detail)


@dataclass(frozen=True)
class CandidateJob:
    ledger: Ledger
    repository: Repository
    change: Change
    sandbox: SandboxKind
    retry_failures: bool

    async def run(self) -> Fate:
        """Only a fault of the machine is raised; whatever else breaks becomes this candidate's reason."""
        workspace = self.ledger.workspace
        workspace.require_space()
        try:
            with workspace.scratch() as scratch:
                validation = await self._settle(scratch / self.ledger.task_id)
            return Fate.after(validation, is_reused=validation in self.ledger.validations)
        except OwnbenchError:
            raise
        except UnbuildableError as error:
            rejection = Rejection(error.reason, error.detail)
        except Exception as error:
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
            PROVIDERS[self.sandbox].check()
            detail = f"The next `ownbench build` tries it again. {type(error).__name__}: {error}"
            rejection = Rejection("met an unexpected error", " ".join(detail.split())[:600])
        workspace.require_space()
        self.ledger.reject(rejection)
        return Fate(self.ledger.task_id, False, f"{rejection.reason}: {rejection.detail}")

    async def _settle(self, path: Path) -> Validation:
        ledger = self.ledger
        standing = ledger.verdict_in(self.sandbox, retry_failures=self.retry_failures)
        if not (standing and ledger.keeps_its_task(self.change.settings_digest)):
            draft = await to_the_end(self._draft, path)
            if not (standing and ledger.is_unchanged(draft)):
                findings = await validate(ledger.workspace, self.sandbox, draft.folder)
                draft = replace(draft, probes=findings.probes or draft.probes)
                return ledger.record(
                    draft, self.change.settings_digest, self.sandbox, findings.gates, findings.left_out
                )
        ledger.accept()
        return standing

    def _draft(self, path: Path) -> Draft:
        workspace, version = self.ledger.workspace, self.ledger.version
        if version and self.ledger.keeps_its_task(self.change.settings_digest):
            shutil.copytree(workspace.task_folder(version.ref), path)
            return Draft(TaskFolder(path), version.language, version.difficulty, version.warnings, version.probes)
        return write_task(self.repository, self.change, path, workspace.cache)


def jobs_for(workspace: Workspace, surveys: Sequence[Survey], request: BuildRequest) -> list[CandidateJob]:
    """Records the pull requests that mining ruled out, and gives a job for each of the others."""
    catalog = Catalog.of(workspace)
    for found in surveys:
        for pull, rejection in found.rejections:
            Ledger.open(workspace, catalog, found.repo, pull).reject(rejection)
    return [
        CandidateJob(
            Ledger.open(workspace, catalog, found.repo, change.pull),
            found.repository,
            change,
            request.sandbox,
            retry_failures=request.retry_failures,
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
