"""Warns where a task's grader checks less than the project's own tests would."""

from collections.abc import Iterator

from ownbench.schemas.records import ProbeResult
from ownbench.tasks.validate.session import REST, ValidationSession
from ownbench.tasks.verifier.junit import PASSED
from ownbench.warehouse.analysis.format import some


def probe_grader_coverage(session: ValidationSession) -> Iterator[ProbeResult]:
    """Yields a failed probe for each gap in what the grader checks. Probes that pass are not recorded."""
    rests = (found for found in session.results if found.call.name == REST)
    empty = {found.call.project for found in rests if PASSED not in (found.after[0].statuses or {}).values()}
    if unguarded := [suite.project for suite in session.plan.suites if suite.other_files and suite.project in empty]:
        detail = (
            f"In {some(sorted(f'`{project}`' for project in unguarded))}, no test passes in the test files that the "
            "change does not touch, so those files catch no regressions. Read the log of `whole_suite_runs`, and "
            "correct `test` in ownbench.toml."
        )
        yield ProbeResult(probe="finds_the_other_tests", passed=False, detail=detail)
    if folders := session.crashing_folders:
        detail = (
            f"The tests in {some(sorted(folders))} keep the runner from writing a report, even with the reference, so "
            "they catch no regressions. Read the log of `whole_suite_runs`; they may need `packages` or `setup`."
        )
        yield ProbeResult(probe="runs_every_folder", passed=False, detail=detail)
    if skipped := session.runner.skipped_build_steps:
        detail = (
            f"Running {some(sorted(f'`{step}`' for step in skipped))} fails the second time, with no network, so that "
            "output is not rebuilt from an agent's solution. If that matters, change `setup` in ownbench.toml."
        )
        yield ProbeResult(probe="rebuilds_offline", passed=False, detail=detail)
