import asyncio
import io
import threading
from unittest import mock

import pytest
from rich.console import Console

from ownbench.cli.progress import TerminalReporter
from ownbench.flows.fan_out import fan_out
from ownbench.tasks.runtime import progress
from ownbench.tasks.runtime.progress import begin_step, during_step, showing_steps, wait, waiting_for
from ownbench.tasks.runtime.threads import in_thread, in_thread_shielded
from support.github import Heard, listening
from support.machine import wait_for


def screen(monkeypatch, is_terminal):
    console = Console(file=io.StringIO(), force_terminal=is_terminal, _environ={})
    for module in ("progress", "output"):
        monkeypatch.setattr(f"ownbench.cli.{module}.err", console)
    return console.file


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
    printed = screen(monkeypatch, is_terminal)
    terminal = TerminalReporter()
    for seconds in range(40, -1, -1):
        terminal.count_down("Resting", seconds)
    shown = [seconds for seconds in range(41) if f"Resting: 0:00:{seconds:02} left" in printed.getvalue()]
    assert (len(shown), shown[-1]) == (lines, 40)


def test_each_item_has_its_own_step_in_coroutines_and_threads():
    async def work(name):
        with showing_steps(name) as activity:
            await in_thread(begin_step, f"pinning {name}")
            with during_step("installing"):
                await in_thread(begin_step, "compiling")
                inner = activity.step
            return inner, activity.step

    begin_step("a step of no item")
    steps = asyncio.run(fan_out("Building", work, ["a", "b"], workers=2, news=str))
    assert sorted(steps) == [("compiling", "pinning a"), ("compiling", "pinning b")]


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_step_and_its_time_are_shown_while_the_event_loop_is_blocked(monkeypatch, is_terminal):
    printed = screen(monkeypatch, is_terminal)
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_STATUSES", 0.01)

    async def work(name):
        with showing_steps(name) as activity:
            begin_step("installing [bold]")
            activity.step_started -= 3600
            wait_for(lambda: "calc-1: installing [bold] (1:0" in printed.getvalue())

    threads = set(threading.enumerate())
    with listening(TerminalReporter()):
        asyncio.run(fan_out("Building", work, ["calc-1"], workers=1, news=lambda _: "valid"))
    assert "1/1" in printed.getvalue()
    wait_for(lambda: set(threading.enumerate()) <= threads)


def test_an_item_that_starts_late_in_a_batch_shows_its_step_at_the_batchs_next_status(monkeypatch):
    printed, clock = screen(monkeypatch, False), [1.0]
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_STATUSES", 3600)
    monkeypatch.setattr(progress, "time", mock.Mock(monotonic=lambda: clock[0]))
    with listening(TerminalReporter()), progress.repeating_status(lambda: "Building"):
        clock[0] += 3599.99
        with showing_steps("calc-2"):
            wait_for(lambda: "calc-2: starting" in printed.getvalue())


def test_a_step_reaches_the_log_of_a_flow(monkeypatch):
    from ownbench.flows.hosting import logging as flow_logging

    monkeypatch.setattr(flow_logging, "get_run_logger", mock.Mock(return_value=(log := mock.Mock())))
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_STATUSES", 0.01)
    with flow_logging.logging_too(), showing_steps("calc-1"):
        begin_step("installing")
        wait_for(lambda: "calc-1: installing (0:" in str(log.info.call_args))


def test_a_wait_for_a_lock_is_a_step_only_while_it_lasts(workspace):
    def take():
        with waiting_for(workspace.lock("image"), "another task's image"):
            return activity.step

    async def contend():
        with workspace.lock("image"):
            taken = asyncio.create_task(in_thread(take))
            await in_thread(wait_for, lambda: activity.step == "waiting for another task's image")
        return await taken

    with showing_steps("calc-1") as activity:
        begin_step("installing")
        assert asyncio.run(contend()) == "installing"
