"""Takes a task through the gates."""

import time
from dataclasses import dataclass

from ownbench.schemas.records import GateResult, ProbeResult, SandboxKind
from ownbench.tasks.task_folder import Expected, TaskFolder, write_json
from ownbench.tasks.repo.patches import partition
from ownbench.tasks.sandbox import PROVIDERS
from ownbench.tasks.runtime.threads import in_thread
from ownbench.tasks.validate.sandbox_runner import Bench, ScriptFailedError
from ownbench.tasks.validate.probes.leaked_copies import no_copy_has_the_fix
from ownbench.tasks.validate.selection import Examination
from ownbench.tasks.validate.gates import GATES, Gate, Verdict
from ownbench.tasks.validate.probes.grader_coverage import grading_probes
from ownbench.tasks.validate.probes.instruction import read_task
from ownbench.tasks.validate.probes.untested_hunks import every_hunk_is_tested
from ownbench.warehouse.store import keep_log
from ownbench.warehouse.workspace import Workspace


@dataclass(frozen=True)
class Findings:
    gates: tuple[GateResult, ...]
    left_out: dict[str, str]
    probes: tuple[ProbeResult, ...] = ()

    @property
    def failed_gate(self) -> GateResult | None:
        return next((gate for gate in self.gates if not gate.passed), None)


async def validate(workspace: Workspace, kind: SandboxKind, task: TaskFolder, *, probes: bool = True) -> Findings:
    """If every gate passes, the tests that a solution must pass are written into the task.

    With `probes` off, only those run that are about how the task is graded.
    """
    results = []
    with workspace.scratch() as scratch:
        exam = Examination.of(Bench(workspace, kind, task, scratch))
        for gate in GATES:
            verdict, result = await _face(gate, exam)
            if verdict.belongs_with_tests:
                _move_to_hidden_tests(task, verdict.belongs_with_tests)
                return await validate(workspace, kind, task, probes=probes)
            results.append(result)
            if not result.passed:
                return Findings(tuple(results), {})
        expected, left_out = exam.expected()
        # What the probes found in one sandbox holds in the other.
        found = [] if exam.earlier else [*(await _probe(exam, expected) if probes else ()), *grading_probes(exam)]
    write_json(task.expected_file, expected)
    return Findings(tuple(results), left_out, tuple(found))


def _move_to_hidden_tests(task: TaskFolder, paths: tuple[str, ...]) -> None:
    moved, rest = partition(task.reference.read_bytes(), paths)
    task.reference.write_bytes(rest)
    task.hidden_tests.write_bytes(task.hidden_tests.read_bytes() + moved)
    write_json(task.plan_file, task.plan().model_copy(update={"incidental_paths": ()}))


async def _probe(exam: Examination, expected: Expected) -> list[ProbeResult]:
    task = exam.bench.task
    return [
        *await in_thread(read_task, task, expected),
        no_copy_has_the_fix(await exam.bench.inventory(), task.reference.read_bytes()),
        await every_hunk_is_tested(exam),
    ]


async def _face(gate: Gate, exam: Examination) -> tuple[Verdict, GateResult]:
    bench, started = exam.bench, time.monotonic()
    bench.log.clear()
    try:
        verdict = await gate(exam)
    except ScriptFailedError as error:
        verdict = Verdict(False, str(error))
    if not verdict.passed:
        # A fault of the machine is not the task's.
        bench.workspace.require_space()
        PROVIDERS[bench.kind].check()
    return verdict, GateResult(
        gate=gate.__name__,
        passed=verdict.passed,
        detail=verdict.detail,
        seconds=round(time.monotonic() - started, 3),
        log=keep_log(bench.workspace, "\n".join([*bench.log, f"#### {verdict.detail}\n"])),
    )
