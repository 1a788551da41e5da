"""The `check` command."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from ownbench.cli import output
from ownbench.cli.excerpts import print_log_end, print_tests
from ownbench.cli.options import (
    DEFAULT_WORKSPACE,
    SOURCES,
    JsonOption,
    RevisionOption,
    SandboxOption,
    WorkspaceOption,
)
from ownbench.cli.progress import stopping_cleanly
from ownbench.schemas.records import SandboxKind
from ownbench.warehouse.analysis.format import counted

if TYPE_CHECKING:
    from ownbench.tasks.taskgen.check import ProjectCheck

SLOW_SUITE_SECONDS = 600


def check(
    repo: Annotated[
        str | None, typer.Argument(metavar="[REPO]", help=f"{SOURCES} By default every repository in the settings.")
    ] = None,
    rev: RevisionOption = "HEAD",
    sandbox: SandboxOption = SandboxKind.DOCKER,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Try the recipe at the newest commit: install, run the whole suite, and say what was found or is missing."""
    from ownbench.api.checking import check as check_recipes

    with stopping_cleanly():
        checks = check_recipes(workspace, repo, rev, sandbox)
    if as_json:
        output.document([asdict(found) for found in checks])
    for found in () if as_json else checks:
        _print_check(found)
    if sandbox is SandboxKind.LOCAL and not as_json:
        output.say("\nThe local sandbox uses this machine's tools and language versions, not the image's.")
    if not all(found.works for found in checks):
        advice = f"put the suggested lines in {workspace / 'ownbench.toml'}, and run `ownbench check` again."
        others = " `ownbench build` can already make tasks from the projects that work."
        output.next_step(advice + (others if any(found.works for found in checks) else ""))
        raise typer.Exit(1)
    output.next_step("`ownbench build` turns the newest pull requests into tasks.")


def _print_check(found: "ProjectCheck") -> None:
    output.heading(f"{found.repo}{'' if found.project == '.' else f', {found.project}'} at {found.commit[:8]}")
    for source in dict.fromkeys(part.source for part in found.parts):
        output.say(f"From {source}:")
        for part in (part for part in found.parts if part.source == source):
            output.say(f"  {part.part:<9}{part.value}".replace("\n", "\n" + " " * 11))
    if found.not_used:
        output.say("Skipped:")
        for sentence in found.not_used:
            output.say(f"  {sentence}")
    if found.test_seconds is not None:
        failed = len(found.failed_tests)
        tests = counted(found.passed + failed + found.skipped, "test")
        output.say(
            f"\nThe install took {found.install_seconds:.0f} s. {tests} "
            f"ran in {found.test_seconds:.1f} s: {found.passed} passed, {failed} failed and {found.skipped} skipped."
        )
    if found.failed_tests:
        print_tests("Tests that fail, and so will guard no task", found.failed_tests)
    if found.works and (found.test_seconds or 0) > SLOW_SUITE_SECONDS:
        output.say('\nEvery trial runs this suite. To run less of it, set regression_tests to "affected" or a number.')
    if found.error:
        output.say(f"\n{found.error}", "bold red")
        if found.log:
            print_log_end("End of the log", found.log.rpartition("####")[0] or found.log)
        output.heading("Lines for ownbench.toml, in this project's table if it has one")
        output.say(found.suggested_settings or "")
