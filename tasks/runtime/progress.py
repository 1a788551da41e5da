"""Reports progress to the user. Flows take only data as parameters, so the reporter is a context variable."""

import asyncio
import logging
import math
import threading
import time
from contextvars import ContextVar


class ProgressReporter:
    """Receives progress. This default only logs warnings, and the command line replaces it with one that prints."""

    def note(self, text: str) -> None:
        """Reports something that the user should know."""

    def warn(self, text: str) -> None:
        """Reports something that may make the results less reliable."""
        logging.getLogger("ownbench").warning("%s", text)

    def begin(self, label: str, total: int) -> None:
        """Reports that a batch of steps starts."""

    def advance(self, news: str | None) -> None:
        """Reports that one step of the batch has ended, with a line about it if there is one."""

    def end(self) -> None:
        """Reports that the batch is over, whether or not it finished."""

    def count_down(self, reason: str, seconds_left: int) -> None:
        """Reports each second of a wait, and 0 when the wait ends for any reason."""


reporter: ContextVar[ProgressReporter] = ContextVar("reporter", default=ProgressReporter())  # noqa: B039  (it holds no state)
cancelled: ContextVar[threading.Event] = ContextVar("cancelled", default=threading.Event())  # noqa: B039  (never set)
"""Tells a thread that its step was cancelled, since Ctrl-C reaches only the main one."""


def begin_step(text: str) -> None:
    """Reports what the current candidate is doing now, in a few words such as "installing the dependencies"."""


def stop_if_cancelled() -> None:
    """Raises if the step that started this thread was cancelled. Long loops call it."""
    if cancelled.get().is_set():
        raise asyncio.CancelledError


def wait(reason: str, seconds: float) -> None:
    """Sleeps while showing a countdown, until the time is up or the step is cancelled."""
    deadline = time.monotonic() + seconds
    try:
        while (left := deadline - time.monotonic()) > 0:
            reporter.get().count_down(reason, math.ceil(left))
            if cancelled.get().wait(min(left, 1)):
                raise asyncio.CancelledError
    finally:
        reporter.get().count_down(reason, 0)
