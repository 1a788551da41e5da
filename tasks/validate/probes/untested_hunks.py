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
from ownbench.tasks.validate.selection import ValidationSession, with_short_timeout
from ownbench.warehouse.analysis.format import some

PROBE = "every_hunk_is_tested"
MAX_HUNKS = 8
MAX_SLOW_RUNS = 3
MAX_SLOW_SECONDS = 180
TEST_SECONDS = 60
_TYPE_STUB = re.compile(r"\.(pyi|d\.[cm]?ts)$")


@dataclass(frozen=True)
class Hunk:
    file: FilePatch
    text: bytes
    place: str
    size: int


async def every_hunk_is_tested(session: ValidationSession) -> ProbeResult:
    task = session.runner.task
    hunks = await in_thread(lambda: list(behavioural_hunks(task, [suite.project for suite in session.plan.suites])))
    in_all = sum(len(file.hunks) or 1 for file in file_patches(task.reference.read_bytes()))
    if not hunks or in_all == 1:  # without its only hunk, the gates have seen the tests fail
        return ProbeResult(probe=PROBE, passed=True, detail="No hunk that changes behaviour can be left out alone.")
    deciding, others, seconds = _stages(session)
    tried = sorted(hunks, key=lambda hunk: -hunk.size)[: min(MAX_HUNKS, max(2, int(TEST_SECONDS / max(seconds, 1))))]

    async def passes_without(left_out: Collection[Hunk], stages: Sequence[RunnerCall]) -> bool:
        patch = without_hunks(task.reference.read_bytes(), {(hunk.file, hunk.text) for hunk in left_out})
        return not stages or await session.runner.passes(patch, stages)

    unnoticed = [hunk for hunk in tried if await passes_without([hunk], deciding)]
    # The rest of the suite is slow, so it is first asked about them all at once.
    groups = ([unnoticed] if len(unnoticed) > 1 else []) + [[hunk] for hunk in unnoticed[:MAX_SLOW_RUNS]]
    slow_seconds = sum(found.after[0].seconds for found in session.evidence)
    groups = groups[: max(1, int(MAX_SLOW_SECONDS / max(slow_seconds, 1)))]
    for group in groups:
        if await passes_without(group, others if len(group) == 1 else [*deciding, *others]):
            detail = (
                f"Weak spot: every test passes without the reference's change at {some(sorted(h.place for h in group))}. "
                "If that part matters, add a test of it to tests/hidden.patch."
            )
            return ProbeResult(probe=PROBE, passed=False, detail=detail)
    checked = len(tried) - len(unnoticed) + sum(len(group) == 1 for group in groups)
    detail = f"The tests notice when a hunk is left out ({checked} of {len(hunks)} tried, the largest first)."
    return ProbeResult(probe=PROBE, passed=True, detail=detail)


def behavioural_hunks(task: TaskFolder, projects: Sequence[str]) -> Iterator[Hunk]:
    """Those that change source in more than its comments, imports, type hints and layout."""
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


def _stages(session: ValidationSession) -> tuple[list[RunnerCall], list[RunnerCall], float]:
    """The stages that have a fail-to-pass test, the others, and how long the former take."""
    evidence = {(found.stage.project, found.stage.name): found for found in session.evidence}
    deciding: list[RunnerCall] = []
    others: list[RunnerCall] = []
    seconds = 0.0
    for stage in session.expected()[0].stages:
        found = evidence[stage.project, stage.name]
        (deciding if stage.fail_to_pass else others).append(
            stage.model_copy(update={"seconds": with_short_timeout(found).seconds})
        )
        seconds += found.after[0].seconds if stage.fail_to_pass else 0
    return deciding, others, seconds
