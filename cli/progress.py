"""Shows a flow's progress and the time left: as a bar on a terminal, and as lines in a log."""

import os
import signal
import time
from collections.abc import Callable, Coroutine
from datetime import timedelta
from typing import Any

from rich.live import Live
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from ownbench.cli.output import err, next_step, remark, warn
from ownbench.tasks.runtime.progress import ProgressReporter, reporter
from ownbench.warehouse.workspace import Workspace

SECONDS_BETWEEN_LINES = 15


def listen() -> None:
    """Shows notes and waits from here on, in a flow or outside one."""
    if not isinstance(reporter.get(), TerminalListener):
        reporter.set(TerminalListener())


def follow[T](workspace: Workspace, call: Callable[[], Coroutine[Any, Any, T]]) -> T:
    from ownbench.flows.hosting.session import run_flow

    listen()
    # Prefect passes a SIGTERM on to the handler that it found, and the default one would skip the clearing up.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return run_flow(workspace, call)
    except KeyboardInterrupt:
        next_step("stopped, with all finished work kept; run the same command again to go on.")
        # The sandboxes are gone by now. Python would still wait for a thread that is building an image.
        os._exit(128 + signal.SIGINT)


class TerminalListener(ProgressReporter):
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
