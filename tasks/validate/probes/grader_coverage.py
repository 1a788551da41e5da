"""The probes that say where a task's grader sees less than the project's own tests would."""

from collections.abc import Iterator

from ownbench.schemas.records import ProbeResult
from ownbench.tasks.validate.selection import REST, ValidationSession
from ownbench.tasks.verifier.junit import PASSED
from ownbench.warehouse.analysis.format import some


def grading_probes(session: ValidationSession) -> Iterator[ProbeResult]:
    """Gives only those that fail."""
    rests = (found for found in session.evidence if found.stage.name == REST)
    empty = {found.stage.project for found in rests if PASSED not in (found.after[0].statuses or {}).values()}
    if unguarded := [suite.project for suite in session.plan.suites if suite.other_files and suite.project in empty]:
        detail = (
            f"The project {some(sorted(f'`{project}`' for project in unguarded))} has more test files than the changed ones, "
            "but its runner passes no test in them, so they guard nothing. Read the log of `whole_suite_runs`, and "
            "correct `test` in ownbench.toml."
        )
        yield ProbeResult(probe="finds_the_other_tests", passed=False, detail=detail)
    if folders := session.crashing_folders:
        detail = (
            f"The tests in {some(sorted(folders))} keep the runner from writing a report, even with the reference, so they "
            "guard nothing. Read the log of `whole_suite_runs`; they may need `packages` or `setup`."
        )
        yield ProbeResult(probe="runs_every_folder", passed=False, detail=detail)
    if skipped := session.runner.skipped_build_steps:
        detail = (
            f"The build step {some(sorted(f'`{step}`' for step in skipped))} fails when it is run again with no network, so "
            "what it makes is not made again from a solution. If that matters, change `setup` in ownbench.toml."
        )
        yield ProbeResult(probe="rebuilds_offline", passed=False, detail=detail)
