"""Describes how the build of one task ended."""

import errno
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from ownbench.schemas.changes import Rejection
from ownbench.schemas.errors import OwnbenchError
from ownbench.schemas.records import SandboxKind, Validation
from ownbench.tasks.sandbox import PROVIDERS
from ownbench.tasks.validate.gates import whole_suite_runs
from ownbench.warehouse.analysis.format import counted


@dataclass(frozen=True)
class BuildResult:
    """Whether one task came out valid, with a line that says why."""

    task_id: str
    is_valid: bool
    detail: str

    def __str__(self) -> str:
        return f"{self.task_id}: {self.detail}"

    @classmethod
    def after(cls, validation: Validation, *, is_reused: bool) -> "BuildResult":
        """Describes a validation, which either has just run or is reused from an earlier build."""
        failed = validation.failed_gate
        detail = f"failed {failed.gate}: {failed.detail}" if failed else "valid"
        if is_reused:
            detail += " (An earlier build found this; --retry checks it again.)" if failed else ", as found earlier"
        if not failed:
            detail += "".join(
                f". {gate.detail[:-1]}" for gate in validation.gates if gate.gate == whole_suite_runs.__name__
            )
        return cls(validation.task.task_id, failed is None, detail)


class BuildStoppedError(OwnbenchError):
    """A build left some candidates untried. All that it did is recorded, for these repositories and the others."""

    def __init__(self, cause: str, fix: str, repos: Sequence[str] = ()) -> None:
        super().__init__(cause, fix)
        self.repos = tuple(repos)
        """Every repository of the build."""


class TaskJob(Protocol):
    """The work that a build or a regrade does on one task."""

    @property
    def task_id(self) -> str: ...

    async def run(self) -> BuildResult: ...


def rejection_for_error(error: Exception, sandbox: SandboxKind) -> Rejection:
    """Turns an error in one task's build into a rejection. An error that would affect every task is raised again."""
    is_disk_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    if isinstance(error, OwnbenchError) or is_disk_full:
        raise error
    PROVIDERS[sandbox].check()
    detail = f"The next `ownbench build` tries it again. {type(error).__name__}: {error}"
    return Rejection("met an unexpected error", " ".join(detail.split())[:600])


def require_valid(results: Sequence[BuildResult]) -> frozenset[str]:
    """Returns the ids of the valid tasks, and raises if there are none."""
    if valid := frozenset(result.task_id for result in results if result.is_valid):
        return valid
    raise OwnbenchError(
        f"no valid task came of the {counted(len(results), 'candidate')} that the build tried.",
        f"see why with `ownbench show {results[0].task_id}`; override the recipe in ownbench.toml, or examine more "
        "with --limit",
    )
