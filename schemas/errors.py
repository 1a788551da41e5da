"""Defines ownbench's exceptions. An `OwnbenchError` is shown to the user as a cause and a fix, with no traceback."""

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
    """A run cannot start its remaining trials. The finished trials are kept."""

    def __init__(self, cause: str, fix: str, run_id: str = "") -> None:
        super().__init__(cause, fix)
        self.run_id = run_id


class BudgetSpentError(RunCutShortError):
    """A run stopped early because its budget is spent."""


class DiskFullError(OwnbenchError):
    """The disk is full, so results can be neither trusted nor stored, and the whole batch stops."""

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
    """A model cannot be called now, as the budget is spent or its provider keeps failing. A later build retries."""


class PromptRefusedError(Exception):
    """A model refuses one task's prompt, for example because it is too long. Retrying would not help."""


class InvalidValueError(UsageError, ValueError):
    """A value is not allowed. Pydantic reports it against its field, and elsewhere it is a usage error."""

    def __str__(self) -> str:
        return f"{self.cause.removesuffix('.')}; {self.fix}"
