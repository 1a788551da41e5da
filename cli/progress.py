"""Shows progress, steps and the time left: live in a terminal, and as lines in a log."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from rich.console import Group
from rich.live import Live
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from ownbench.cli.output import err, next_step, plain, remark, warn
from ownbench.tasks.runtime.progress import Activity, ProgressReporter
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
        self._bar: Progress | None = None
        self._activities: list[Activity] = []
        self._countdown: str | None = None
        self._last_countdown_line: int | None = None
        self._live: Live | None = None
        self._live_lock = threading.Lock()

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
        bar = Progress(*columns, console=err)
        self._task = bar.add_task("", total=total)
        self._bar = bar
        self._start_or_stop_drawing()
        self.status(f"{label}: 0/{total}")

    def advance(self, news: str | None) -> None:
        self._done += 1
        if news:
            remark(f"  {news}")
        left = (time.monotonic() - self._started) / self._done * (self._total - self._done)
        estimate = f"about {timedelta(seconds=round(left))} left" if self._done < self._total else "done"
        if self._bar:
            self._bar.update(self._task, completed=self._done, description=estimate)
        if self._done == self._total or time.monotonic() - self._last_line >= SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            self.status(f"{self._label}: {self._done}/{self._total}, {estimate}")

    def end(self) -> None:
        bar, self._bar = self._bar, None
        self._start_or_stop_drawing()
        if bar and err.is_interactive:
            err.print(bar)

    def show(self, activity: Activity) -> None:
        self._activities.append(activity)
        self._start_or_stop_drawing()

    def hide(self, activity: Activity) -> None:
        self._activities.remove(activity)
        self._start_or_stop_drawing()

    def status(self, text: str) -> None:
        if not err.is_interactive:
            remark(text)

    def count_down(self, reason: str, seconds_left: int) -> None:
        text = f"{reason}: {timedelta(seconds=seconds_left)} left"
        self._countdown = text if seconds_left else None
        self._start_or_stop_drawing()
        if not seconds_left:
            self._last_countdown_line = None
        elif live := self._live:
            live.refresh()
        elif self._last_countdown_line is None or self._last_countdown_line - seconds_left >= SECONDS_BETWEEN_LINES:
            self._last_countdown_line = seconds_left
            remark(text)

    def _start_or_stop_drawing(self) -> None:
        """Keeps the terminal's last lines redrawn, by Rich's own thread, for as long as there is something to show."""
        with self._live_lock:
            is_needed = err.is_interactive and bool(self._bar or self._activities or self._countdown)
            if is_needed and not self._live:
                self._live = Live(console=err, get_renderable=self._drawing, transient=True, refresh_per_second=2)
                self._live.start(refresh=True)
            elif self._live and not is_needed:
                self._live.stop()
                self._live = None

    def _drawing(self) -> Group:
        bar, countdown = self._bar, self._countdown
        steps = (Text(plain(f"  {it}"), "cyan", no_wrap=True, overflow="ellipsis") for it in tuple(self._activities))
        return Group(*([bar] if bar else []), *steps, *([Text(countdown, "yellow")] if countdown else []))
