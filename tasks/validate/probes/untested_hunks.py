"""Finds hunks of the reference that a solution can leave out and still pass."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from ownbench.schemas.records import ProbeResult
from ownbench.tasks.code.changed_files import changed_files
from ownbench.tasks.code.normalize import normalized
from ownbench.tasks.code.syntax import Source
from ownbench.tasks.repo.patches import FilePatch, file_patches, first_old_line, without_hunks
from ownbench.tasks.repo.paths import is_source_of
from ownbench.tasks.runtime.threads import in_thread
from ownbench.tasks.task_folder import RunnerCall, TaskFolder
from ownbench.tasks.validate.session import ValidationSession, with_short_timeout
from ownbench.warehouse.analysis.format import some

PROBE = "every_hunk_is_tested"
MAX_HUNKS = 8
MAX_SLOW_RUNS = 3
MAX_SLOW_SECONDS = 180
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
    """Leaves out the reference's largest hunks one at a time, and checks that a test fails each time."""
    task = session.runner.task
    hunks = await in_thread(lambda: list(behavioural_hunks(task, [suite.project for suite in session.plan.suites])))
    in_all = sum(len(file.hunks) or 1 for file in file_patches(task.reference.read_bytes()))
    if not hunks or in_all == 1:  # without its only hunk, the gates have seen the tests fail
        return ProbeResult(probe=PROBE, passed=True, detail="The reference has no separate code hunk to leave out.")
    results = {found.call.key: found for found in session.results}
    calls = [
        call.model_copy(update={"seconds": with_short_timeout(results[call.key]).seconds})
        for call in session.expected()[0].stages
    ]
    deciding, others = [it for it in calls if it.fail_to_pass], [it for it in calls if not it.fail_to_pass]
    seconds = sum(results[call.key].after[0].seconds for call in deciding)
    tried = sorted(hunks, key=lambda hunk: -hunk.size)[: min(MAX_HUNKS, max(2, int(TEST_SECONDS / max(seconds, 1))))]

    async def passes_without(left_out: Collection[Hunk], calls: Sequence[RunnerCall]) -> bool:
        patch = without_hunks(task.reference.read_bytes(), {(hunk.file, hunk.text) for hunk in left_out})
        return not calls or await session.runner.passes(patch, calls)

    unnoticed = [hunk for hunk in tried if await passes_without([hunk], deciding)]
    # The rest of the suite is slow, so it first runs without all the unnoticed hunks at once.
    groups = ([unnoticed] if len(unnoticed) > 1 else []) + [[hunk] for hunk in unnoticed[:MAX_SLOW_RUNS]]
    slow_seconds = sum(found.after[0].seconds for found in session.results)
    groups = groups[: max(1, int(MAX_SLOW_SECONDS / max(slow_seconds, 1)))]
    for group in groups:
        if await passes_without(group, others if len(group) == 1 else [*deciding, *others]):
            detail = (
                f"Every test passes without the reference's change at {some(sorted(hunk.place for hunk in group))}. "
                "If that part matters, add a test of it to tests/hidden.patch."
            )
            return ProbeResult(probe=PROBE, passed=False, detail=detail)
    checked = len(tried) - len(unnoticed) + sum(len(group) == 1 for group in groups)
    detail = f"The tests notice when a hunk is left out. The probe tried {checked} of {len(hunks)}, largest first."
    return ProbeResult(probe=PROBE, passed=True, detail=detail)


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
