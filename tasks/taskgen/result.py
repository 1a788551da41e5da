"""Describes how the build of one task ended."""

import errno
from collections.abc import Sequence
from dataclasses import dataclass

from ownbench.schemas.changes import Rejection
from ownbench.schemas.errors import OwnbenchError
from ownbench.schemas.records import SandboxKind, Validation
from ownbench.tasks.sandbox import PROVIDERS
from ownbench.tasks.validate.gates import whole_suite_runs


@dataclass(frozen=True)
class BuildResult:
    task_id: str
    is_valid: bool
    detail: str

    @classmethod
    def after(cls, validation: Validation, *, is_reused: bool) -> "BuildResult":
        failed = validation.failed_gate
        detail = f"failed {failed.gate}: {failed.detail}" if failed else "valid"
        if is_reused:
            detail += " (Found earlier; --retry checks again.)" if failed else ", as found earlier"
        if not failed:
            detail += "".join(
                f". {gate.detail[:-1]}" for gate in validation.gates if gate.gate == whole_suite_runs.__name__
            )
        return cls(validation.task.task_id, failed is None, detail)


def unexpected(error: Exception, sandbox: SandboxKind) -> Rejection:
    """Raises the error again unless it is one task's alone."""
    is_disk_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    if isinstance(error, OwnbenchError) or is_disk_full:
        raise error
    PROVIDERS[sandbox].check()
    detail = f"The next `ownbench build` tries it again. {type(error).__name__}: {error}"
    return Rejection("met an unexpected error", " ".join(detail.split())[:600])


def require_valid(build_results: Sequence[BuildResult]) -> frozenset[str]:
    """The ids of the valid tasks, of which there must be one."""
    if valid := frozenset(build_result.task_id for build_result in build_results if build_result.is_valid):
        return valid
    raise OwnbenchError(
        f"none of the {len(build_results)} candidates became a valid task.",
        f"see why with `ownbench show {build_results[0].task_id}`; override the recipe in ownbench.toml, or examine more "
        "with --limit",
    )
