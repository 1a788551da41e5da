"""Decides which tests to run next, and keeps what they showed. Each run happens once, when a gate first asks."""

from dataclasses import dataclass, field

from ownbench.tasks.layout import Expected, Plan, Stage
from ownbench.tasks.validate.bench import Bench
from ownbench.tasks.validate.sorting import Evidence, StageRun

CHANGED, REST, NEARBY = "changed test files", "rest of the suite", "tests near the change"
WHOLE_SUITE_SECONDS = 60
# Coarse steps, so that a task's digest does not depend on how busy the machine was.
SHORT_LIMITS = (20, 60, 240)
HEADROOM = 10


@dataclass
class Examination:
    bench: Bench
    plan: Plan
    earlier: Expected | None
    """What another sandbox found, if one has. Its stages are kept, and its lists can only shrink."""
    evidence: list[Evidence] = field(default_factory=list)
    _rest_is_done: bool = False

    async def deciding_stages(self) -> list[Evidence]:
        """The changed test files, and the rest only if they settle nothing and a changed fixture might."""
        if not self.evidence and self.plan.changed_files:
            await self._measure(self._stage(CHANGED, self.plan.changed_files))
        if self.plan.support_changed and not any(found.sorted().fail_to_pass for found in self.evidence):
            await self.all_stages()
        return self.evidence

    async def all_stages(self) -> list[Evidence]:
        if not self._rest_is_done:
            self._rest_is_done = True
            if self.earlier:
                for stage in self.earlier.stages:
                    if stage.name != CHANGED:
                        await self._measure(self._stage(stage.name, stage.arguments))
            else:
                await self._measure_rest()
        return self.evidence

    async def rerun(self) -> None:
        """Everything once more with the reference, and whatever failed once more without it."""
        again = await self.bench.run_tests([found.stage for found in self.evidence], solved=True)
        failing = [found for found in self.evidence if found.sorted().fail_to_pass]
        without = await self.bench.run_tests([self._impatient(found) for found in failing], solved=False)
        for found, run in zip(self.evidence, again, strict=True):
            found.after.append(run)
        for found, run in zip(failing, without, strict=True):
            found.before.append(run)

    def expected(self) -> tuple[Expected, dict[str, str]]:
        """The tests that a solution must pass, and why each other test is left out."""
        left_out = {test: why for found in self.evidence for test, why in found.sorted().left_out.items()}
        taken = set(left_out)
        stages = []
        for found in self.evidence:
            lists = found.sorted()
            known = next((s for s in self.earlier.stages if s.name == found.stage.name), None) if self.earlier else None
            if self.earlier and not known:
                continue
            stage = known or (self._impatient(found) if any(run.timed_out for run in found.before) else found.stage)
            kept = {
                "fail_to_pass": _kept(lists.fail_to_pass, taken, known.fail_to_pass if known else None),
                "pass_to_pass": _kept(lists.pass_to_pass, taken, known.pass_to_pass if known else None),
            }
            taken.update(*kept.values())
            if any(kept.values()):
                stages.append(stage.model_copy(update=kept))
        expected = Expected(stages=tuple(stages))
        for test in (*self.earlier.fail_to_pass, *self.earlier.pass_to_pass) if self.earlier else ():
            if test not in taken:
                left_out[test] = "behaves differently from one sandbox to another"
        return expected, left_out

    async def _measure_rest(self) -> None:
        whole = self._stage(REST, self.plan.rest_arguments)
        if self.plan.nearby_files is None:
            await self._measure(whole)
            return
        # Without an argument that skips them, the changed files are a part of this stage too.
        spent = sum(found.after[0].seconds for found in self.evidence) if whole.arguments else 0
        if not await self._measure_within(whole, WHOLE_SUITE_SECONDS - spent) and self.plan.nearby_files:
            await self._measure_within(self._stage(NEARBY, self.plan.nearby_files), WHOLE_SUITE_SECONDS)

    async def _measure_within(self, stage: Stage, seconds: float) -> bool:
        if seconds < 1:
            return False
        (after,) = await self.bench.run_tests([_limited(stage, int(seconds))], solved=True)
        if after.statuses is not None:
            await self._add(stage, after)
        return after.statuses is not None

    async def _measure(self, stage: Stage) -> None:
        # With the reference first: its time tells how long to wait for tests that may hang without it.
        (after,) = await self.bench.run_tests([stage], solved=True)
        await self._add(stage, after)

    async def _add(self, stage: Stage, after: StageRun) -> None:
        found = Evidence(stage, self.plan.source_paths, after=[after])
        if after.statuses:
            found.before += await self.bench.run_tests([self._impatient(found)], solved=False)
        if after.statuses or stage.name == CHANGED or not self.evidence:
            self.evidence.append(found)

    def _stage(self, name: str, arguments: tuple[str, ...]) -> Stage:
        return Stage(name=name, arguments=arguments, seconds=self.plan.test_seconds)

    def _impatient(self, found: Evidence) -> Stage:
        needed = HEADROOM * found.after[0].seconds
        return _limited(found.stage, next((limit for limit in SHORT_LIMITS if limit >= needed), found.stage.seconds))


def _limited(stage: Stage, seconds: int) -> Stage:
    return stage.model_copy(update={"seconds": min(seconds, stage.seconds)})


def _kept(tests: tuple[str, ...], taken: set[str], allowed: tuple[str, ...] | None) -> tuple[str, ...]:
    return tuple(sorted(set(tests).intersection(tests if allowed is None else allowed) - taken))
