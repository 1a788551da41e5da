"""Decides which tests to run next, and keeps what they showed. Each run happens once, when a gate first asks."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from ownbench.tasks.repo.patches import file_patches
from ownbench.tasks.repo.paths import within
from ownbench.tasks.task_folder import (
    LONGEST_SUITE_SECONDS,
    STAGE_LIMITS,
    ExpectedTests,
    RunnerCall,
    Suite,
    VerifierPlan,
)
from ownbench.tasks.validate.affected import affected_files
from ownbench.tasks.validate.classify import Context, RunnerResults
from ownbench.tasks.validate.own_names import OwnNames
from ownbench.tasks.validate.sandbox_runner import SandboxRunner
from ownbench.tasks.verifier.junit import FAILED

CHANGED, REST, AFFECTED = "changed test files", "rest of the suite", "tests that execute the changed files"
MAX_FOLDER_DEPTH = 3
CHANGED_FILES_SECONDS = 1800
# Coarse steps, so that a task's digest does not depend on how busy the machine was.
SHORT_LIMITS = (20, 60, 240)
SHORT_HEADROOM, HEADROOM = 10, 4


@dataclass
class ValidationSession:
    runner: SandboxRunner
    plan: VerifierPlan
    earlier: ExpectedTests | None
    """What another sandbox found, if one has. Its stages are kept, and its lists can only shrink."""
    own_names: OwnNames
    evidence: list[RunnerResults] = field(default_factory=list)
    crashing_folders: list[str] = field(default_factory=list)
    _unselected: set[str] = field(default_factory=set)
    """The tests of a suite of which only the affected ones are run."""
    _rest_is_done: bool = False

    @classmethod
    def of(cls, runner: SandboxRunner) -> "ValidationSession":
        earlier = runner.task.expected()
        runner.skipped_build_steps += earlier.skipped_build_steps if earlier else ()
        return cls(runner, runner.task.plan(), earlier, OwnNames(runner.task))

    async def deciding_stages(self) -> list[RunnerResults]:
        """The changed test files, and the rest only if they settle nothing and a changed fixture might."""
        if not self.evidence and not self._rest_is_done:
            suites = [suite for suite in self.plan.suites if suite.changed_files]
            await self._run([self._add(suite, CHANGED, suite.changed_files) for suite in suites])
        is_done = any(found.sorted().fail_to_pass for found in self.evidence)
        if not is_done and any(suite.support_changed for suite in self.plan.suites):
            await self.all_stages()
        return self.evidence

    async def all_stages(self) -> list[RunnerResults]:
        """The rest runs after the changed files in one sandbox, as in a trial, which is also their second run."""
        if not self._rest_is_done:
            self._rest_is_done = True
            for suite in self.plan.suites:
                await self._add_rest(suite)
            await self._run(self.evidence)
            for rest in [found for found in self.evidence if found.stage.name == REST and not self.earlier]:
                if rest.after[0].statuses is None and not rest.after[0].timed_out:
                    await self._do_without_crashing_folders(rest)
        return self.evidence

    async def rerun(self) -> None:
        """Runs everything again if a fail-to-pass test has run only once. The grader confirms any other failure."""
        stages = {(stage.project, stage.name): stage for stage in self.expected()[0].stages}
        once = (stages.get((it.stage.project, it.stage.name)) for it in self.evidence if len(it.after) == 1)
        if any(stage and stage.fail_to_pass for stage in once):
            await self._run(self.evidence)

    def expected(self) -> tuple[ExpectedTests, dict[str, str]]:
        """The tests that a solution must pass, and why each other test is left out."""
        lists = [found.sorted() for found in self.evidence]
        left_out = {test: why for found in lists for test, why in found.left_out.items()}
        may_fail = {test for found in lists for test in found.may_fail}
        taken = set(left_out)
        earlier = {(stage.project, stage.name): stage for stage in self.earlier.stages} if self.earlier else {}
        stages = []
        for found, own in zip(self.evidence, lists, strict=True):
            known = earlier.get((found.stage.project, found.stage.name))
            if self.earlier and not known:
                continue
            fail_to_pass = _kept(own.fail_to_pass, taken, known.fail_to_pass if known else None)
            pass_to_pass = _kept(own.pass_to_pass, taken, known.pass_to_pass if known else None)
            taken.update(fail_to_pass, pass_to_pass)
            canaries = {run.canary for run in found.after[1:]}
            measured = {
                "seconds": known.seconds if known else self._limit(found),
                "fail_to_pass": fail_to_pass,
                "pass_to_pass": pass_to_pass,
                "may_fail": tuple(sorted(may_fail.union(known.may_fail if known else ()))),
                "counts_other_failures": own.counts_other_failures and (not known or known.counts_other_failures),
                "canary": canaries == {FAILED} and (not known or known.canary),
                "wildcards": tuple(sorted({name for run in found.after for name in run.wildcards})),
            }
            # With no test of its own, the rest can still fail outside any test, as when an example does not compile.
            if fail_to_pass or pass_to_pass or found.stage.name == REST:
                stages.append(found.stage.model_copy(update=measured))
        for test in (*self.earlier.fail_to_pass, *self.earlier.pass_to_pass) if self.earlier else ():
            if test not in taken:
                left_out[test] = "behaves differently from one sandbox to another"
        counted = len(self._unselected.union(*(found.tests for found in self.evidence)))
        return ExpectedTests(
            stages=tuple(stages),
            suite_tests=self.earlier.suite_tests if self.earlier else counted,
            skipped_build_steps=tuple(self.runner.skipped_build_steps),
        ), left_out

    async def _add_rest(self, suite: Suite) -> None:
        if self.earlier:
            for stage in self.earlier.stages:
                if stage.project == suite.project and stage.name != CHANGED:
                    self._add(suite, stage.name, stage.arguments)
            return
        rest = self._add(suite, REST, suite.rest_arguments)
        if suite.regression_tests == "affected" and "{files}" in suite.command:
            (whole,) = await self.runner.run_tests([rest.stage], solved=True)
            if whole.statuses and (files := await affected_files(self.runner, rest.stage, whole)):
                self._unselected |= RunnerResults(rest.stage, rest.context, after=[whole]).tests
                rest.stage = rest.stage.model_copy(update={"name": AFFECTED, "arguments": files})

    async def _do_without_crashing_folders(self, rest: RunnerResults) -> None:
        """One folder can stop the whole runner, as a conftest.py does that cannot be imported."""
        suite = next(suite for suite in self.plan.suites if suite.project == rest.stage.project)
        if not (suite.other_files and suite.changed_files):
            return
        by_folder = defaultdict(list)
        for path in suite.other_files:
            by_folder["/".join(path.split("/")[:-1][:MAX_FOLDER_DEPTH]) or "."].append(path)
        stages = [rest.stage.model_copy(update={"arguments": tuple(files)}) for files in by_folder.values()]
        runs = await self.runner.run_tests(stages, solved=True)
        sound = [folder for folder, run in zip(by_folder, runs, strict=True) if run.statuses is not None]
        self.crashing_folders += sorted(by_folder.keys() - sound)
        self.evidence.remove(rest)
        if sound:
            self._add(suite, REST, tuple(path for folder in sound for path in by_folder[folder]))
            await self._run(self.evidence)

    def _add(self, suite: Suite, name: str, arguments: tuple[str, ...]) -> RunnerResults:
        seconds = suite.test_seconds or (CHANGED_FILES_SECONDS if name == CHANGED else LONGEST_SUITE_SECONDS)
        changed = (within(suite.project, file.name) for file in file_patches(self.runner.task.reference.read_bytes()))
        context = Context(list(filter(None, changed)), self.own_names, suite.id_prefix, self.plan.ignored_tests)
        self.evidence.append(
            RunnerResults(RunnerCall(project=suite.project, name=name, arguments=arguments, seconds=seconds), context)
        )
        return self.evidence[-1]

    async def _run(self, evidence: Sequence[RunnerResults]) -> None:
        """With the reference first, since its time tells how long to wait for tests that may hang without it."""
        if not evidence:
            return
        # The first run tries every build step, and each later run of the changed files tries the canary.
        is_first = not any(found.after for found in self.evidence)
        stages = [it.stage.model_copy(update={"canary": it.stage.name == CHANGED and not is_first}) for it in evidence]
        runs = await self.runner.run_tests(stages, solved=True, rebuilds_all=is_first)
        for found, run in zip(evidence, runs, strict=True):
            found.after.append(run)
        if reporting := [found for found in evidence if found.after[0].statuses]:
            runs = await self.runner.run_tests([with_short_timeout(found) for found in reporting], solved=False)
            for found, run in zip(reporting, runs, strict=True):
                found.before.append(run)

    def _limit(self, found: RunnerResults) -> int:
        """How long a solution's tests may take."""
        if any(run.timed_out for run in found.before):
            return with_short_timeout(found).seconds
        given = next(suite.test_seconds for suite in self.plan.suites if suite.project == found.stage.project)
        return given or _first_above(HEADROOM * found.after[0].seconds, STAGE_LIMITS)


def with_short_timeout(found: RunnerResults) -> RunnerCall:
    """The stage with a limit that fits how long it takes with the reference."""
    limit = _first_above(SHORT_HEADROOM * found.after[0].seconds, (*SHORT_LIMITS, *STAGE_LIMITS))
    return found.stage.model_copy(update={"seconds": min(limit, found.stage.seconds)})


def _first_above(seconds: float, limits: Sequence[int]) -> int:
    return next((limit for limit in limits if limit >= seconds), limits[-1])


def _kept(tests: tuple[str, ...], taken: set[str], allowed: tuple[str, ...] | None) -> tuple[str, ...]:
    return tuple(sorted(set(tests).intersection(tests if allowed is None else allowed) - taken))
