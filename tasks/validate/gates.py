"""The checks that a task must pass, in order. A new gate is a function here and an entry in `GATES`."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from ownbench.schemas.records import guard_of
from ownbench.tasks.repo.patches import partition
from ownbench.tasks.runtime.threads import in_thread
from ownbench.tasks.sandbox import PROVIDERS
from ownbench.tasks.sandbox.provider import EnvironmentBuildError
from ownbench.tasks.task_folder import CONFIRMATIONS
from ownbench.tasks.validate.classify import FLAKY, UNSTEADY_ID
from ownbench.tasks.validate.leaks import find_leaks
from ownbench.tasks.validate.selection import CHANGED, ValidationSession
from ownbench.warehouse.analysis.format import counted, some


@dataclass(frozen=True)
class GateOutcome:
    passed: bool
    detail: str
    belongs_with_tests: tuple[str, ...] = ()
    """Files of the reference with which, among the hidden tests, the gate might pass."""
    suspects_recipe: bool = False
    """Whether other install or test settings might make the gate pass."""


type Gate = Callable[[ValidationSession], Awaitable[GateOutcome]]


async def environment_builds(session: ValidationSession) -> GateOutcome:
    runner = session.runner
    try:
        runner.log.append(await in_thread(PROVIDERS[runner.kind].prepare, runner.workspace, runner.task.environment))
    except EnvironmentBuildError as error:
        runner.log.append(error.log)
        return GateOutcome(False, error.summary)
    return GateOutcome(True, "The dependencies and the project install.")


async def fails_before(session: ValidationSession) -> GateOutcome:
    evidence = await session.deciding_stages()
    if not any(found.after[0].statuses for found in evidence):
        hung = any(found.after[0].timed_out for found in evidence)
        return GateOutcome(
            False,
            "Even with the reference the tests run out of time; `test_seconds` in ownbench.toml sets the limit."
            if hung
            else "Even with the reference no test is reported; `setup` and `test` in ownbench.toml set how they run.",
            suspects_recipe=True,
        )
    failing = {test for found in evidence for test in found.failing_before}
    if not failing:
        return GateOutcome(
            False, "The changed tests pass or are skipped without the change, so doing nothing would score."
        )
    return GateOutcome(True, f"{counted(len(failing), 'test')} failing without the change.")


async def passes_after(session: ValidationSession) -> GateOutcome:
    evidence = await session.deciding_stages()
    if not any(found.sorted().fail_to_pass for found in evidence):
        return _why_nothing_passes(session)
    passing = {test for found in evidence for test in found.sorted().fail_to_pass}
    return GateOutcome(True, f"{counted(len(passing), 'test')} going from failing to passing.")


async def whole_suite_runs(session: ValidationSession) -> GateOutcome:
    for found in await session.all_stages():
        if found.stage.name != CHANGED and found.after[0].statuses is None:
            cause = (
                f"it takes over {found.stage.seconds} s. Raise `test_seconds` in ownbench.toml"
                if found.after[0].timed_out
                else "it ends with no report. Have `test` in ownbench.toml leave out the test that crashes"
            )
            return GateOutcome(
                False, f"The rest of the suite cannot guard the task: with the reference {cause}.", suspects_recipe=True
            )
    expected, _ = session.expected()
    return GateOutcome(True, str(guard_of(len(expected.fail_to_pass + expected.pass_to_pass), expected.suite_tests)))


async def rerun_agrees(session: ValidationSession) -> GateOutcome:
    await session.rerun()
    if any(len({run.statuses is None for run in runs}) > 1 for f in session.evidence for runs in (f.before, f.after)):
        return GateOutcome(False, "The tests hang or crash in some runs and not in others.")
    expected, left_out = session.expected()
    unsteady = {test for test, why in left_out.items() if why in (FLAKY, UNSTEADY_ID)}
    if not expected.fail_to_pass:
        return GateOutcome(
            False, f"No test goes from failing to passing every time: {some(sorted(unsteady or left_out))}."
        )
    if unsteady:
        return GateOutcome(
            True, f"Left out, as {counted(len(unsteady), 'test')} did not agree: {some(sorted(unsteady))}."
        )
    return GateOutcome(True, "Every test agrees in fresh sandboxes.")


async def product_is_enough(session: ValidationSession) -> GateOutcome:
    """The hidden tests must not need a file of the reference that no solution would think to write."""
    runner, paths = session.runner, session.plan.incidental_paths
    incidental, product = partition(await runner.solution(), paths)
    if not (incidental and product):
        return GateOutcome(True, "All of the reference is the product's.")
    stages = [stage for stage in session.expected()[0].stages if stage.fail_to_pass]
    if await runner.passes(product, stages, CONFIRMATIONS):
        return GateOutcome(True, f"The hidden tests pass without the reference's changes to {some(sorted(paths))}.")
    if await runner.passes(incidental, stages):
        return GateOutcome(True, f"The fix itself lies in {some(sorted(paths))}.")
    detail = f"The hidden tests need the reference's changes to {some(sorted(paths))}, which a solution would not make."
    return GateOutcome(False, detail, belongs_with_tests=paths)


async def hides_the_future(session: ValidationSession) -> GateOutcome:
    runner = session.runner
    inventory = await runner.inventory()
    runner.log.append(inventory)
    if leaks := find_leaks(inventory, runner.task, session.plan):
        return GateOutcome(False, f"The agent's sandbox holds {some(sorted(leaks))}. Check what the set-up installs.")
    return GateOutcome(True, "The agent's sandbox holds one commit, and no file as the change leaves it.")


# The cheap gates come first, since the first failure ends the examination.
GATES: tuple[Gate, ...] = (
    environment_builds,
    hides_the_future,
    fails_before,
    passes_after,
    whole_suite_runs,
    rerun_agrees,
    product_is_enough,
)


def _why_nothing_passes(session: ValidationSession) -> GateOutcome:
    if ignored := session.runner.ignored_files():
        return GateOutcome(
            False,
            f"It adds {some(sorted(ignored))}, which the repository ignores, so no agent's patch would hold that.",
        )
    why = {
        f"{test} ({found.sorted().left_out.get(test, 'not reported with the reference')})"
        for found in session.evidence
        for test in sorted(found.failing_before)[:3]
    }
    return GateOutcome(
        False,
        f"Of the tests that fail without the change, none counts as passing with it: {some(sorted(why))}. If one needs a "
        "package or a service, `packages` and `services` in ownbench.toml add them.",
        suspects_recipe=True,
    )
