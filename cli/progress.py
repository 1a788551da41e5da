"""Shows progress and the time left, as a bar in a terminal and as lines in a log."""

import os
import signal
import sys
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from rich.live import Live
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from ownbench.cli.output import err, next_step, remark, warn
from ownbench.tasks.runtime.progress import ProgressReporter
from ownbench.warehouse.workspace import Workspace

SECONDS_BETWEEN_LINES = 15


def can_ask() -> bool:
    """Says whether someone is at a terminal, and so can answer a question."""
    return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    """Makes Ctrl-C and SIGTERM end a flow with its sandboxes removed, and says how to continue it."""
    # Prefect passes a SIGTERM on to the handler that it found, and the default handler would skip the clean-up.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        next_step("the command was stopped, and all finished work is kept. Run it again to continue.")
        # The sandboxes are gone by now, but Python would still wait for a thread that is building an image.
        os._exit(128 + signal.SIGINT)


def follow[T](workspace: Workspace, call: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """Runs a flow from a command."""
    from ownbench.flows.hosting.session import run_flow

    with stopping_cleanly():
        return run_flow(workspace, call)


class TerminalReporter(ProgressReporter):
    """Prints progress to standard error. Each note and warning is printed once."""

    def __init__(self) -> None:
        self._noted: set[str] = set()
        self._countdown: Live | None = None
        self._last_countdown_line: int | None = None

    def note(self, text: str) -> None:
        if text not in self._noted:
            self._noted.add(text)
            remark(text, "dim")

    def warn(self, text: str) -> None:
        if text not in self._noted:
            self._noted.add(text)
            warn(text)

    def begin(self, label: str, total: int) -> None:
        self._label, self._total, self._done = label, total, 0
        self._started = self._last_line = time.monotonic()
        columns = (
            TextColumn(label),
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}"),
        )
        self._bar = Progress(*columns, console=err, disable=not err.is_terminal, refresh_per_second=2)
        self._task = self._bar.add_task("", total=total)
        if err.is_terminal:
            self._bar.start()
        else:
            remark(f"{label}: 0/{total}")

    def advance(self, news: str | None) -> None:
        self._done += 1
        if news:
            remark(f"  {news}")
        left = (time.monotonic() - self._started) / self._done * (self._total - self._done)
        estimate = f"about {timedelta(seconds=round(left))} left" if self._done < self._total else "done"
        self._bar.update(self._task, completed=self._done, description=estimate)
        is_due = self._done == self._total or time.monotonic() - self._last_line >= SECONDS_BETWEEN_LINES
        if is_due and not err.is_terminal:
            self._last_line = time.monotonic()
            remark(f"{self._label}: {self._done}/{self._total}, {estimate}")

    def end(self) -> None:
        if err.is_terminal:
            self._bar.stop()

    def count_down(self, reason: str, seconds_left: int) -> None:
        text = f"{reason}: {timedelta(seconds=seconds_left)} left"
        if not seconds_left:
            if self._countdown:
                self._countdown.stop()
            self._countdown = self._last_countdown_line = None
        elif err.is_interactive:
            self._countdown = self._countdown or Live(console=err, auto_refresh=False, transient=True)
            self._countdown.start()
            self._countdown.update(Text(text, "yellow"), refresh=True)
        elif self._last_countdown_line is None or self._last_countdown_line - seconds_left >= SECONDS_BETWEEN_LINES:
            self._last_countdown_line = seconds_left
            remark(text)
