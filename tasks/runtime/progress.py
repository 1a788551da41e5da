"""Reports progress to the user. Flows take only data as parameters, so the reporter is a context variable."""

import asyncio
import logging
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from datetime import timedelta

from filelock import BaseFileLock, Timeout

from ownbench.tasks.runtime.live_log import Listener, LiveLog, OutputCopier, stderr_listener
from ownbench.warehouse.workspace import Workspace

SECONDS_BETWEEN_STATUSES = 20


@dataclass(eq=False)
class Activity:
    """One item that is being worked on, such as a candidate, and the step that it has reached."""

    name: str
    log: LiveLog | None = None
    step: str = "starting"
    started: float = field(default_factory=time.monotonic)
    step_started: float = field(default_factory=time.monotonic)

    def __str__(self) -> str:
        return f"{self.name}: {self.step} ({time_since(self.step_started)}; {time_since(self.started)} in all)"


def time_since(start: float) -> timedelta:
    """Returns the whole seconds since a reading of the monotonic clock."""
    return timedelta(seconds=int(time.monotonic() - start))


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

    def show(self, activity: Activity) -> None:
        """Reports that work on an item starts. The activity is kept up to date until it is hidden."""

    def hide(self, activity: Activity) -> None:
        """Reports that work on an item is over."""

    def status(self, text: str) -> None:
        """Reports that work goes on, for a log that cannot be redrawn. It is called from another thread."""

    def count_down(self, reason: str, seconds_left: int) -> None:
        """Reports each second of a wait, and 0 when the wait ends for any reason."""


reporter: ContextVar[ProgressReporter] = ContextVar("reporter", default=ProgressReporter())  # noqa: B039  (it holds no state)
cancelled: ContextVar[threading.Event] = ContextVar("cancelled", default=threading.Event())  # noqa: B039  (never set)
"""Tells a thread that its step was cancelled, since Ctrl-C reaches only the main one."""
_activity: ContextVar[Activity | None] = ContextVar("activity", default=None)
_statuses_began: ContextVar[float | None] = ContextVar("statuses_began", default=None)


@contextmanager
def showing_steps(name: str, workspace: Workspace | None = None) -> Iterator[Activity]:
    """Shows the steps that the block begins, in any coroutine or thread, as those of one item.

    With a workspace, the item also has a live log. Its file is written, and its path reported, from the first step on.
    """
    activity = Activity(name, LiveLog(workspace, name) if workspace else None)
    with ExitStack() as stack:
        stack.callback(_activity.reset, _activity.set(activity))
        reporter.get().show(activity)
        stack.callback(reporter.get().hide, activity)
        stack.enter_context(repeating_status(activity.__str__))
        yield activity


@contextmanager
def repeating_status(describe: Callable[[], str]) -> Iterator[None]:
    """Reports a status at intervals while the block runs. A thread does so, since the event loop may be blocked.

    A block inside another keeps the outer one's times, so that a batch of short items still shows their steps.
    """
    is_over, began = threading.Event(), _statuses_began.get() or time.monotonic()

    def repeat() -> None:
        while not is_over.wait((began - time.monotonic()) % SECONDS_BETWEEN_STATUSES):
            reporter.get().status(describe())

    thread = threading.Thread(target=copy_context().run, args=(repeat,), name="ownbench-status", daemon=True)
    thread.start()
    token = _statuses_began.set(began)
    try:
        yield
    finally:
        _statuses_began.reset(token)
        is_over.set()
        thread.join()


def begin_step(text: str) -> None:
    """Reports what the current item is doing now, in a few words such as "installing the dependencies"."""
    if (activity := _activity.get()) and activity.step != text:
        activity.step, activity.step_started = text, time.monotonic()
        log_line(f"[{time_since(activity.started)}] {text}")


@contextmanager
def during_step(text: str) -> Iterator[None]:
    """Begins a step, and returns to the earlier one when the block ends, whatever steps the block began."""
    earlier = activity.step if (activity := _activity.get()) else ""
    begin_step(text)
    try:
        yield
    finally:
        if activity:
            activity.step, activity.step_started = earlier, time.monotonic()


@contextmanager
def waiting_for(lock: BaseFileLock, what: str) -> Iterator[None]:
    """Holds a lock while the block runs. If the lock is taken, the wait is shown as a step."""
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        with during_step(f"waiting for {what}"):
            held = lock.acquire()
    with held:
        yield


def log_line(text: str) -> None:
    """Adds a line to the current item's log, if it has one."""
    if (activity := _activity.get()) and activity.log:
        if activity.log.is_empty:
            reporter.get().note(f"The log of {activity.name} is {activity.log.path}")
        activity.log.write_line(text)


@contextmanager
def copying_output(secrets: Iterable[str] = ()) -> Iterator[Listener]:
    """Yields a function that copies a command's output to the current item's log, if it has one."""
    if not ((activity := _activity.get()) and activity.log):
        yield lambda _: None
        return
    copier = OutputCopier(activity.log, secrets)
    try:
        yield copier.add
    finally:
        copier.close()


@contextmanager
def copying_stderr() -> Iterator[bool]:
    """Copies the standard error of sandboxes' commands to the current item's log. Yields whether it has one."""
    has_log = bool((activity := _activity.get()) and activity.log)
    with copying_output() as copy:
        token = stderr_listener.set(copy if has_log else None)
        try:
            yield has_log
        finally:
            stderr_listener.reset(token)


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
