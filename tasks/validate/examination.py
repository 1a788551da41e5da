"""Decides which tests to run next, and keeps what they showed. Each run happens once, when a gate first asks."""

from dataclasses import dataclass, field

from ownbench.tasks.layout import Expected, Plan, Stage, Suite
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
        for suite in () if self.evidence else self.plan.suites:
            if suite.changed_files:
                await self._measure(suite, _stage(suite, CHANGED, suite.changed_files))
        is_settled = any(found.sorted().fail_to_pass for found in self.evidence)
        if not is_settled and any(suite.support_changed for suite in self.plan.suites):
            await self.all_stages()
        return self.evidence

    async def all_stages(self) -> list[Evidence]:
        suites, self._rest_is_done = () if self._rest_is_done else self.plan.suites, True
        for suite in suites:
            if self.earlier is None:
                await self._measure_rest(suite)
            for stage in self.earlier.stages if self.earlier else ():
                if stage.project == suite.project and stage.name != CHANGED:
                    await self._measure(suite, _stage(suite, stage.name, stage.arguments))
        return self.evidence

    async def rerun(self) -> None:
        """Everything once more with the reference, and whatever failed once more without it."""
        again = await self._rerun_with_canaries()
        failing = [found for found in self.evidence if found.sorted().fail_to_pass]
        without = await self.bench.run_tests([impatient(found) for found in failing], solved=False)
        for found, run in zip(self.evidence, again, strict=True):
            found.after.append(run)
        for found, run in zip(failing, without, strict=True):
            found.before.append(run)

    def expected(self) -> tuple[Expected, dict[str, str]]:
        """The tests that a solution must pass, and why each other test is left out."""
        left_out = {test: why for found in self.evidence for test, why in found.sorted().left_out.items()}
        taken = set(left_out)
        earlier = {(stage.project, stage.name): stage for stage in self.earlier.stages} if self.earlier else {}
        stages = []
        for found in self.evidence:
            lists = found.sorted()
            known = earlier.get((found.stage.project, found.stage.name))
            if self.earlier and not known:
                continue
            stage = known or (impatient(found) if any(run.timed_out for run in found.before) else found.stage)
            kept = {
                "fail_to_pass": _kept(lists.fail_to_pass, taken, known.fail_to_pass if known else None),
                "pass_to_pass": _kept(lists.pass_to_pass, taken, known.pass_to_pass if known else None),
            }
            taken.update(*kept.values())
            if any(kept.values()):
                canary = found.takes_a_canary and (known is None or known.canary)
                stages.append(stage.model_copy(update=kept | {"canary": canary}))
        expected = Expected(stages=tuple(stages))
        for test in (*self.earlier.fail_to_pass, *self.earlier.pass_to_pass) if self.earlier else ():
            if test not in taken:
                left_out[test] = "behaves differently from one sandbox to another"
        return expected, left_out

    async def _rerun_with_canaries(self) -> tuple[StageRun, ...]:
        """A stage keeps its canary only if that is reported as failed, and changes nothing else."""
        plain = [found.stage for found in self.evidence]
        planted = [stage.model_copy(update={"canary": stage.name == CHANGED}) for stage in plain]
        runs = await self.bench.run_tests(planted, solved=True)
        for found, run in zip(self.evidence, runs, strict=True):
            found.takes_a_canary = run.canary == "failed" and run.statuses == found.after[0].statuses
        if all(run.canary is None or found.takes_a_canary for found, run in zip(self.evidence, runs, strict=True)):
            return runs
        # A test that the canary seems to have changed may be a flaky one, and then both runs count against it.
        for found, run in zip(self.evidence, runs, strict=True):
            if run.canary == "failed":
                found.after.append(run)
        return await self.bench.run_tests(plain, solved=True)

    async def _measure_rest(self, suite: Suite) -> None:
        whole = _stage(suite, REST, suite.rest_arguments)
        if suite.nearby_files is None:
            await self._measure(suite, whole)
            return
        # Without an argument that skips them, the changed files are a part of this stage too.
        own = [found for found in self.evidence if found.stage.project == suite.project]
        spent = sum(found.after[0].seconds for found in own) if whole.arguments else 0
        if not await self._measure_within(suite, whole, WHOLE_SUITE_SECONDS - spent) and suite.nearby_files:
            await self._measure_within(suite, _stage(suite, NEARBY, suite.nearby_files), WHOLE_SUITE_SECONDS)

    async def _measure_within(self, suite: Suite, stage: Stage, seconds: float) -> bool:
        if seconds < 1:
            return False
        (after,) = await self.bench.run_tests([_limited(stage, int(seconds))], solved=True)
        if after.statuses is not None:
            await self._add(suite, stage, after)
        return after.statuses is not None

    async def _measure(self, suite: Suite, stage: Stage) -> None:
        # With the reference first: its time tells how long to wait for tests that may hang without it.
        (after,) = await self.bench.run_tests([stage], solved=True)
        await self._add(suite, stage, after)

    async def _add(self, suite: Suite, stage: Stage, after: StageRun) -> None:
        sources = self.plan.source_paths(suite.project)
        found = Evidence(stage, sources, suite.id_prefix, self.plan.ignored_tests, after=[after])
        if after.statuses:
            found.before += await self.bench.run_tests([impatient(found)], solved=False)
        if after.statuses or stage.name == CHANGED or not self.evidence:
            self.evidence.append(found)


def impatient(found: Evidence) -> Stage:
    """The stage with a limit that fits how long it takes with the reference."""
    needed = HEADROOM * found.after[0].seconds
    return _limited(found.stage, next((limit for limit in SHORT_LIMITS if limit >= needed), found.stage.seconds))


def _stage(suite: Suite, name: str, arguments: tuple[str, ...]) -> Stage:
    return Stage(project=suite.project, name=name, arguments=arguments, seconds=suite.test_seconds)


def _limited(stage: Stage, seconds: int) -> Stage:
    return stage.model_copy(update={"seconds": min(seconds, stage.seconds)})


def _kept(tests: tuple[str, ...], taken: set[str], allowed: tuple[str, ...] | None) -> tuple[str, ...]:
    return tuple(sorted(set(tests).intersection(tests if allowed is None else allowed) - taken))
