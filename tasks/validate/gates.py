"""Defines the gates, which are the checks that a task must pass to be valid.

To add a gate, write an async function that takes a `ValidationSession` and returns a `GateOutcome`, and list it in
`GATES` below. The function's name is stored in records and shown to users, so do not rename a gate later.
"""

from collections.abc import Awaitable, Callable, Sized
from dataclasses import dataclass

from ownbench.schemas.records import guard_of
from ownbench.tasks.repo.patches import partition
from ownbench.tasks.runtime.threads import in_thread
from ownbench.tasks.sandbox import PROVIDERS
from ownbench.tasks.sandbox.provider import EnvironmentBuildError
from ownbench.tasks.task_folder import CONFIRMATIONS
from ownbench.tasks.validate.classify import LeftOut
from ownbench.tasks.validate.leaks import find_leaks
from ownbench.tasks.validate.session import CHANGED, ValidationSession
from ownbench.warehouse.analysis.format import agreeing, counted, some


@dataclass(frozen=True)
class GateOutcome:
    """Says whether a task passed a gate. `detail` gives the reason in whole sentences, which `ownbench show` prints."""

    passed: bool
    detail: str
    belongs_with_tests: tuple[str, ...] = ()
    """Files to move from the reference to the hidden tests, after which the gates start again."""
    suspects_recipe: bool = False
    """Whether other install or test settings might make the gate pass."""


type Gate = Callable[[ValidationSession], Awaitable[GateOutcome]]


async def environment_builds(session: ValidationSession) -> GateOutcome:
    """Checks that the dependencies and the project install."""
    runner = session.runner
    try:
        runner.log.append(await in_thread(PROVIDERS[runner.kind].prepare, runner.workspace, runner.task.environment))
    except EnvironmentBuildError as error:
        runner.log.append(error.log)
        return GateOutcome(False, error.summary)
    return GateOutcome(True, "The dependencies and the project install.")


async def hides_the_future(session: ValidationSession) -> GateOutcome:
    """Checks that the agent's sandbox holds nothing from after the base commit."""
    inventory = await session.runner.inventory()
    session.runner.log.append(inventory)
    if leaks := find_leaks(inventory, session.runner.task, session.plan):
        return GateOutcome(False, f"The agent's sandbox holds {some(sorted(leaks))}. Check what the set-up installs.")
    return GateOutcome(True, "The agent's sandbox holds one commit, and no file as it is after the change.")


async def fails_before(session: ValidationSession) -> GateOutcome:
    """Checks that at least one test fails without the reference."""
    results = await session.run_changed_tests()
    if not any(found.after[0].statuses for found in results):
        detail = (
            "The tests run out of time even with the reference. Raise `test_seconds` in ownbench.toml."
            if any(found.after[0].timed_out for found in results)
            else "No test is reported, even with the reference. Check `setup` and `test` in ownbench.toml."
        )
        return GateOutcome(False, detail, suspects_recipe=True)
    if failing := {test for found in results for test in found.failing_before}:
        return GateOutcome(True, f"{_tests_that(failing, 'fails', 'fail')} without the change.")
    return GateOutcome(False, "The changed tests pass or are skipped without the change, so doing nothing would pass.")


async def passes_after(session: ValidationSession) -> GateOutcome:
    """Checks that the reference makes at least one failing test pass."""
    results = await session.run_changed_tests()
    if passing := {test for found in results for test in found.classified().fail_to_pass}:
        return GateOutcome(True, f"{_tests_that(passing, 'goes', 'go')} from failing to passing.")
    if ignored := sorted(session.runner.ignored_files()):
        detail = f"The change adds {some(ignored)}, which the repository ignores, so no agent's patch could do so."
        return GateOutcome(False, detail)
    reasons = {
        f"{test} ({found.classified().left_out.get(test, 'not reported with the reference')})"
        for found in results
        for test in sorted(found.failing_before)[:3]
    }
    detail = (
        f"No test that fails without the change counts as passing with it: {some(sorted(reasons))}. If a test needs a "
        "package or a service, add it to `packages` or `services` in ownbench.toml."
    )
    return GateOutcome(False, detail, suspects_recipe=True)


async def whole_suite_runs(session: ValidationSession) -> GateOutcome:
    """Checks that the rest of the test suite finishes with a report, so that it can catch regressions."""
    for found in await session.run_whole_suite():
        if found.call.name != CHANGED and found.after[0].statuses is None:
            cause = (
                f"takes over {found.call.seconds} seconds. Raise `test_seconds` in ownbench.toml"
                if found.after[0].timed_out
                else "ends with no report. Change `test` in ownbench.toml to leave out the test that crashes"
            )
            return GateOutcome(False, f"Even with the reference, the rest of the suite {cause}.", suspects_recipe=True)
    expected, _ = session.expected()
    return GateOutcome(True, str(guard_of(len(expected.fail_to_pass + expected.pass_to_pass), expected.suite_tests)))


async def rerun_agrees(session: ValidationSession) -> GateOutcome:
    """Checks that at least one test goes from failing to passing in every run."""
    await session.rerun()
    if any(len({run.statuses is None for run in runs}) > 1 for it in session.results for runs in (it.before, it.after)):
        return GateOutcome(False, "The tests hang or crash in some runs and not in others.")
    expected, left_out = session.expected()
    unsteady = sorted(test for test, why in left_out.items() if why in (LeftOut.FLAKY, LeftOut.UNSTEADY_ID))
    if not expected.fail_to_pass:
        tests = some(unsteady or sorted(left_out))
        return GateOutcome(False, f"No test goes from failing to passing in every run. The gates left out {tests}.")
    if unsteady:
        detail = f"{_tests_that(unsteady, 'is', 'are')} left out for differing between runs: {some(unsteady)}."
        return GateOutcome(True, detail)
    return GateOutcome(True, "Every test gives the same result each time it runs in a fresh sandbox.")


async def product_is_enough(session: ValidationSession) -> GateOutcome:
    """Checks that the hidden tests do not need reference files, such as docs, that no solution would think to write."""
    runner, paths = session.runner, session.plan.incidental_paths
    incidental, product = partition(await runner.solution(), paths)
    if not (incidental and product):
        return GateOutcome(True, "The reference does not mix product code with other files, such as docs.")
    calls, files = [call for call in session.expected()[0].stages if call.fail_to_pass], some(sorted(paths))
    if await runner.passes(product, calls, CONFIRMATIONS):
        return GateOutcome(True, f"The hidden tests pass without the reference's changes to {files}.")
    if await runner.passes(incidental, calls):
        return GateOutcome(True, f"The fix itself is in {files}.")
    detail = f"The hidden tests need the reference's changes to {files}, which a solution would not make."
    return GateOutcome(False, detail, belongs_with_tests=paths)


# The cheap gates come first, since validation stops at the first failure.
GATES: tuple[Gate, ...] = (
    environment_builds,
    hides_the_future,
    fails_before,
    passes_after,
    whole_suite_runs,
    rerun_agrees,
    product_is_enough,
)


def _tests_that(tests: Sized, singular_verb: str, plural_verb: str) -> str:
    return f"{counted(len(tests), 'test')} {agreeing(len(tests), singular_verb, plural_verb)}"
