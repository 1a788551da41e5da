"""Errors that are shown to a person: a cause and a fix, with no traceback."""

from pathlib import Path


class OwnbenchError(Exception):
    """The command could not do its work."""

    exit_status = 1

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause, fix)
        self.cause = cause
        self.fix = fix

    def __str__(self) -> str:
        return self.cause


class UsageError(OwnbenchError):
    """The arguments or the settings are wrong."""

    exit_status = 2


class SandboxUnavailableError(OwnbenchError):
    """No sandbox of the chosen kind can start, whatever the task."""


class RunCutShortError(OwnbenchError):
    """A run has trials left that it cannot start. What has finished is kept."""

    def __init__(self, cause: str, fix: str, run_id: str = "") -> None:
        super().__init__(cause, fix)
        self.run_id = run_id


class BudgetSpentError(RunCutShortError):
    """The run was cut short by its budget."""


class DiskFullError(OwnbenchError):
    """Results cannot be trusted or stored, so the whole batch stops."""

    @classmethod
    def at(cls, path: Path | str) -> "DiskFullError":
        return cls(
            f"the disk that holds {path} is full.",
            "free some space (`ownbench clean` removes caches and images), then run the same command "
            "again: finished work is kept",
        )


class UnbuildableError(Exception):
    """One pull request cannot become a task. The batch goes on without it."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail


class ModelUnavailableError(Exception):
    """A model cannot be asked just now: the budget is spent, or its provider keeps failing. A later build can."""


class PromptRefusedError(Exception):
    """A model will not take one task's prompt, as when it is too long. Asking again would change nothing."""


class InvalidValueError(UsageError, ValueError):
    """A value is not allowed. Pydantic reports it against its field, and elsewhere it is a usage error."""

    def __str__(self) -> str:
        return f"{self.cause.removesuffix('.')}; {self.fix}"
