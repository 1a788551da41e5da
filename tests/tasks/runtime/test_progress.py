import asyncio
import io
import threading

import pytest
from rich.console import Console

from ownbench.cli.progress import TerminalReporter
from ownbench.tasks.runtime.progress import wait
from ownbench.tasks.runtime.threads import in_thread_shielded
from support.github import Heard, listening


def test_a_wait_is_counted_down_to_nothing():
    with listening(Heard()) as heard:
        wait("Resting", 0.2)
    assert heard.counts == [("Resting", 1), ("Resting", 0)]


def test_cancelling_a_step_ends_the_wait_in_its_thread():
    is_waiting = threading.Event()

    class Told(Heard):
        def count_down(self, reason, seconds_left):
            super().count_down(reason, seconds_left)
            assert len(self.counts) < 30, "the wait went on"
            is_waiting.set()

    async def cancel():
        step = asyncio.create_task(in_thread_shielded(wait, "Resting", 3600))
        await asyncio.to_thread(is_waiting.wait)
        step.cancel()
        with pytest.raises(asyncio.CancelledError):
            await step

    with listening(Told()) as heard:
        asyncio.run(cancel())
    assert heard.counts[-1] == ("Resting", 0)
    assert len(heard.counts) < 30


@pytest.mark.parametrize(("is_terminal", "lines"), [(True, 40), (False, 3)])
def test_a_countdown_ticks_on_a_terminal_and_is_a_few_lines_in_a_log(monkeypatch, is_terminal, lines):
    console = Console(file=io.StringIO(), force_terminal=is_terminal, _environ={})
    for module in ("progress", "output"):
        monkeypatch.setattr(f"ownbench.cli.{module}.err", console)
    terminal = TerminalReporter()
    for seconds in range(40, -1, -1):
        terminal.count_down("Resting", seconds)
    shown = [seconds for seconds in range(41) if f"Resting: 0:00:{seconds:02} left" in console.file.getvalue()]
    assert (len(shown), shown[-1]) == (lines, 40)
