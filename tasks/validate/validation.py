"""Takes a task through the gates."""

import time
from dataclasses import dataclass

from ownbench.schemas.records import GateResult, ProbeResult, SandboxKind
from ownbench.tasks.layout import Expected, TaskFolder, write_json
from ownbench.tasks.sandbox import PROVIDERS
from ownbench.tasks.sandbox.threads import in_thread
from ownbench.tasks.validate.bench import Bench, ScriptFailedError
from ownbench.tasks.validate.copies import no_copy_has_the_fix
from ownbench.tasks.validate.examination import Examination
from ownbench.tasks.validate.gates import GATES, Gate, Verdict
from ownbench.tasks.validate.reading import read_task
from ownbench.tasks.validate.weak_spots import every_hunk_is_tested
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


async def validate(workspace: Workspace, kind: SandboxKind, task: TaskFolder) -> Findings:
    """If every gate passes, the tests that a solution must pass are written into the task."""
    results = []
    with workspace.scratch() as scratch:
        exam = Examination(Bench(workspace, kind, task, scratch), task.plan(), task.expected())
        for gate in GATES:
            results.append(await _face(gate, exam))
            if not results[-1].passed:
                return Findings(tuple(results), {})
        expected, left_out = exam.expected()
        # What the probes found in one sandbox holds in the other.
        probes = [] if exam.earlier else await _probe(exam, expected)
    write_json(task.expected_file, expected)
    return Findings(tuple(results), left_out, tuple(probes))


async def _probe(exam: Examination, expected: Expected) -> list[ProbeResult]:
    task = exam.bench.task
    return [
        *await in_thread(read_task, task, expected),
        no_copy_has_the_fix(await exam.bench.inventory(), task.reference.read_bytes()),
        await every_hunk_is_tested(exam),
    ]


async def _face(gate: Gate, exam: Examination) -> GateResult:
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
    return GateResult(
        gate=gate.__name__,
        passed=verdict.passed,
        detail=verdict.detail,
        seconds=round(time.monotonic() - started, 3),
        log=keep_log(bench.workspace, "\n".join([*bench.log, f"#### {verdict.detail}\n"])),
    )
