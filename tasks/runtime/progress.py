"""Lets a caller follow a flow. Flows take only data as parameters, so the listener travels in the context."""

import asyncio
import math
import threading
import time
from contextvars import ContextVar


class ProgressReporter:
    """Ignores everything; a terminal overrides it."""

    def note(self, text: str) -> None:
        """Something that the person should know."""

    def warn(self, text: str) -> None:
        """Something that may make the results mean less."""

    def begin(self, label: str, total: int) -> None:
        """A batch of steps starts."""

    def advance(self, news: str | None) -> None:
        """One step of the batch has ended."""

    def end(self) -> None:
        """The batch is over, whether or not it finished."""

    def count_down(self, reason: str, seconds_left: int) -> None:
        """Called each second of a wait, and with 0 however it ends."""


reporter: ContextVar[ProgressReporter] = ContextVar("listener", default=ProgressReporter())  # noqa: B039  (it holds no state)
cancelled: ContextVar[threading.Event] = ContextVar("cancelled", default=threading.Event())  # noqa: B039  (never set)
"""Tells a thread that its step was cancelled, since Ctrl-C reaches only the main one."""


def stop_if_cancelled() -> None:
    """Ends a long loop in a thread, once its step is cancelled."""
    if cancelled.get().is_set():
        raise asyncio.CancelledError


def wait(reason: str, seconds: float) -> None:
    """Sleeps in the listener's sight, until the time is up or the step is cancelled."""
    deadline = time.monotonic() + seconds
    try:
        while (left := deadline - time.monotonic()) > 0:
            reporter.get().count_down(reason, math.ceil(left))
            if cancelled.get().wait(min(left, 1)):
                raise asyncio.CancelledError
    finally:
        reporter.get().count_down(reason, 0)
