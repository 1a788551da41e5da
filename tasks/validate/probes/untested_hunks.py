"""Finds hunks of the reference that the fail-to-pass tests do not need."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ownbench.schemas.records import HUNK_PROBE, ProbeResult
from ownbench.tasks.code.changed_files import changed_files
from ownbench.tasks.code.normalize import normalized
from ownbench.tasks.code.syntax import Source
from ownbench.tasks.repo.patches import FilePatch, file_patches, first_old_line, without_hunks
from ownbench.tasks.repo.paths import is_source_of
from ownbench.tasks.runtime.threads import in_thread
from ownbench.tasks.task_folder import TaskFolder
from ownbench.tasks.validate.session import CHANGED, FIXED, ValidationSession, with_short_timeout
from ownbench.warehouse.analysis.format import some

MAX_HUNKS = 8
TEST_SECONDS = 60
_TYPE_STUB = re.compile(r"\.(pyi|d\.[cm]?ts)$")


@dataclass(frozen=True)
class Hunk:
    """One hunk of the reference, with its `path:line` and the number of lines that it changes."""

    file: FilePatch
    text: bytes
    place: str
    size: int


async def every_hunk_is_tested(session: ValidationSession) -> ProbeResult:
    """Leaves out the reference's largest hunks one at a time, and checks that a fail-to-pass test file notices.

    The rest of the suite is not run, since a run for each hunk would cost more than all the gates together.
    """
    task = session.runner.task
    hunks = await in_thread(lambda: list(behavioural_hunks(task, [suite.project for suite in session.plan.suites])))
    in_all = sum(len(file.hunks) or 1 for file in file_patches(task.reference.read_bytes()))
    if not hunks or in_all == 1:  # without its only hunk, the gates have seen the tests fail
        return ProbeResult(
            probe=HUNK_PROBE, passed=True, detail="The reference has no separate code hunk to leave out."
        )
    results = {found.call.key: found for found in session.results}
    calls = [
        call.model_copy(update={"seconds": with_short_timeout(results[call.key]).seconds})
        for call in session.expected()[0].stages
        if call.fail_to_pass and call.name in (CHANGED, FIXED)
    ]
    if not calls:
        return ProbeResult(
            probe=HUNK_PROBE, passed=True, detail="No hunk was tried, since each would take the whole suite."
        )
    seconds = sum(results[call.key].after[0].seconds for call in calls)
    tried = sorted(hunks, key=lambda hunk: -hunk.size)[: min(MAX_HUNKS, max(2, int(TEST_SECONDS / max(seconds, 1))))]
    reference = task.reference.read_bytes()
    unnoticed = [
        hunk.place
        for hunk in tried
        if await session.runner.passes(without_hunks(reference, {(hunk.file, hunk.text)}), calls)
    ]
    if unnoticed:
        detail = (
            "The fail-to-pass tests, and the others in their files, pass without the reference's change at "
            f"{some(sorted(unnoticed))}. If that part matters and no other test covers it, add a test to "
            "tests/hidden.patch."
        )
        return ProbeResult(probe=HUNK_PROBE, passed=False, detail=detail)
    detail = f"The tests notice when a hunk is left out. The probe tried {len(tried)} of {len(hunks)}, largest first."
    return ProbeResult(probe=HUNK_PROBE, passed=True, detail=detail)


def behavioural_hunks(task: TaskFolder, projects: Sequence[str]) -> Iterator[Hunk]:
    """Yields the reference's hunks that change more in source code than comments, imports, type hints and layout."""
    before = {file.path: file.before.content for file in changed_files(task)}
    for file in file_patches(task.reference.read_bytes()):
        path = file.path
        if path is None or not is_source_of(projects, path) or _TYPE_STUB.search(path):
            continue
        whole = normalized(Source(path, file.applied_to(before[path])))
        for hunk in file.hunks:
            if whole != normalized(Source(path, file.applied_to(before[path], without=hunk))):
                changed = [at for at, line in enumerate(hunk.split(b"\n")[1:]) if line.startswith((b"+", b"-"))]
                yield Hunk(file, hunk, f"{path}:{max(first_old_line(hunk), 1) + changed[0]}", len(changed))
