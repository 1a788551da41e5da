"""Checks the option values that Typer cannot check by itself."""

import math

from ownbench.schemas.errors import UsageError
from ownbench.tasks.runtime.text import without_surrogates


def require_finite(**options: float | None) -> None:
    """Refuses `nan` and `inf`, which can pass Typer's range checks."""
    for name, value in options.items():
        if value is not None and not math.isfinite(value):
            raise UsageError(f"--{name} is {value}.", f"give --{name} a finite number")


def checked_reason(reason: str, example: str) -> str:
    """Returns the value of --reason as text that can be stored, and refuses an empty one."""
    if not reason.strip():
        raise UsageError("the reason is empty.", f'say why, as in --reason "{example}"')
    return without_surrogates(reason)
