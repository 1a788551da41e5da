"""Puts jobs in order, the simplest first, and merges those that would test in the same way."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from ownbench.schemas.ci import CiJob, RunnerCommand, ServiceKind
from ownbench.tasks.recipes.ci.job import Found
from ownbench.tasks.recipes.ci.values import name_parts

_SERVICE_RANKS = {ServiceKind.REDIS: 0, ServiceKind.POSTGRESQL: 1, ServiceKind.MYSQL: 2, None: 3}
_UNUSUAL = {
    "coverage", "cov", "codecov", "nightly", "min", "minimal", "minimum", "msrv", "lowest", "oldest", "beta", "canary",
    "prerelease", "upstream", "downstream", "bench", "benchmark", "benchmarks", "fuzz", "docs", "doc", "examples",
    "lint", "typing", "smoke", "deploy", "pypy", "wasm", "cross", "miri", "sanitizer", "e",  # the last is from `e2e`
}  # fmt: skip
_COVERAGE = re.compile(r"--?(no-)?(cov|junit|lcov|codecov|output-path).*")
_COVERAGE_WITH_VALUE = re.compile(
    r"--?(cov(-report|-config|-fail-under)?|cover(profile|pkg|mode)|junit-?xml|output-path)"
)


def in_order(found: Iterable[Found]) -> list[CiJob]:
    found = list(found)
    nearest = min((it.distance for it in found), default=0)
    jobs: dict[str, CiJob] = {}
    sources: Counter[str] = Counter()
    for job in (it.job for it in sorted(found, key=_complexity) if it.distance == nearest):
        if (identity := _identity(job)) not in jobs:
            sources[job.source] += 1
            count = sources[job.source]
            jobs[identity] = job if count == 1 else replace(job, source=f"{job.source}, variant {count}")
    return list(jobs.values())


def _complexity(found: Found) -> tuple[object, ...]:
    job = found.job
    ranks = sorted((_SERVICE_RANKS[service.kind] for service in job.services), reverse=True)
    is_unusual = found.is_occasional or bool(name_parts(job.source) & _UNUSUAL)
    return len(ranks), ranks, is_unusual, len(job.env) + len(job.setup) + len(job.prepare)


def _identity(job: CiJob) -> str:
    commands = list(dict.fromkeys(map(_without_coverage, job.commands)))
    return repr((commands, sorted(job.packages), job.services, sorted(job.env.items()), job.setup, job.prepare))


def _without_coverage(command: RunnerCommand) -> RunnerCommand:
    pairs = zip(("", *command.arguments), command.arguments, strict=False)
    kept = (
        word
        for before, word in pairs
        if not _COVERAGE.fullmatch(word) and (word.startswith("-") or not _COVERAGE_WITH_VALUE.fullmatch(before))
    )
    return replace(command, arguments=tuple(kept))
