"""Copies progress messages to the Prefect flow's log, since a deployed flow has no terminal."""

import contextlib
import logging
from collections.abc import Iterator

from prefect import get_run_logger

from ownbench.tasks.runtime.progress import Activity, ProgressReporter, reporter


class _LoggingReporter(ProgressReporter):
    def __init__(self, terminal: ProgressReporter) -> None:
        self._terminal, self._log, self._logged = terminal, get_run_logger(), set[str]()

    def note(self, text: str) -> None:
        self._log_once(logging.INFO, text)
        self._terminal.note(text)

    def warn(self, text: str) -> None:
        self._log_once(logging.WARNING, text)
        self._terminal.warn(text)

    def begin(self, label: str, total: int) -> None:
        self._log.info("%s: %d to go.", label, total)
        self._terminal.begin(label, total)

    def advance(self, news: str | None) -> None:
        self._terminal.advance(news)

    def end(self) -> None:
        self._terminal.end()

    def show(self, activity: Activity) -> None:
        self._terminal.show(activity)

    def hide(self, activity: Activity) -> None:
        self._terminal.hide(activity)

    def status(self, text: str) -> None:
        self._log.info("%s", text)
        self._terminal.status(text)

    def count_down(self, reason: str, seconds_left: int) -> None:
        self._log_once(logging.INFO, reason)
        self._terminal.count_down(reason, seconds_left)

    def _log_once(self, level: int, text: str) -> None:
        if text not in self._logged:
            self._logged.add(text)
            self._log.log(level, "%s", text)


@contextlib.contextmanager
def logging_too() -> Iterator[None]:
    """Sends progress messages to the flow's log as well as to the current reporter, for the length of the block."""
    token = reporter.set(_LoggingReporter(reporter.get()))
    try:
        yield
    finally:
        reporter.reset(token)
