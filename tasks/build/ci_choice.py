"""Chooses which of a commit's CI jobs a task's recipes follow, and which to try if that one fails."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from ownbench.schemas.changes import Change
from ownbench.schemas.ci import CiJob, CiJobs, Service, ServiceKind
from ownbench.schemas.settings import ProjectSettings
from ownbench.tasks.recipes.ci import read_ci
from ownbench.tasks.recipes.languages import language_of
from ownbench.tasks.repo.mirror import RepoMirror
from ownbench.tasks.repo.patches import file_patches
from ownbench.tasks.repo.snapshot import Snapshot

type JobChoice = Mapping[str, CiJob]
"""The job of each project that follows one, by the project's path."""

_WORDS = {
    ServiceKind.POSTGRESQL: "postgres|psycopg|asyncpg",
    ServiceKind.MYSQL: "mysql|mariadb",
    ServiceKind.REDIS: "redis|valkey",
}
MAX_ALTERNATIVES = 2


@dataclass(frozen=True)
class CiChooser:
    """Lists the choices of CI jobs for one change."""

    repository: RepoMirror
    change: Change
    can_run: Callable[[Service], bool]
    """Says whether the sandbox can start a service."""

    @cached_property
    def found(self) -> dict[str, CiJobs]:
        """Returns each project's usable jobs, with the simplest one that serves the hidden tests first."""
        return {project.path: self._usable(project) for project in self.change.projects}

    def first(self) -> JobChoice:
        return {path: found.jobs[0] for path, found in self.found.items() if found.jobs}

    def named(self, sources: Mapping[str, str | None]) -> JobChoice:
        """Returns the jobs that an earlier build chose, given the source of each project's job."""
        jobs = ((path, job) for path, found in self.found.items() for job in found.jobs)
        return {path: job for path, job in jobs if job.source == sources.get(path)}

    def alternatives(self, *, only_if_mentioned: bool) -> list[JobChoice]:
        """Returns choices that have a service which the first lacks, starting with those that the tests mention."""
        first, merged = self.first(), Snapshot(self.repository, self._merged_commit)
        tests = "\n".join(merged.texts(self.change.test_paths).values())
        choices: list[tuple[bool, JobChoice]] = []
        for path, found in self.found.items():
            tried = _needs(first[path]) if path in first else set()
            for job in found.jobs[1:]:
                new = _needs(job) - tried
                is_mentioned = any(re.search(words, tests, re.IGNORECASE) for words in new)
                if is_mentioned or (new and not only_if_mentioned and not choices):
                    choices.append((is_mentioned, {**first, path: job}))
                    tried |= new
        return [choice for _, choice in sorted(choices, key=lambda pair: not pair[0])][:MAX_ALTERNATIVES]

    @property
    def _merged_commit(self) -> str:
        return self.change.pull.merge_commit

    def _usable(self, project: ProjectSettings) -> CiJobs:
        merged = Snapshot(self.repository, self._merged_commit, project.path)
        if project.ci is False or (language := language_of(merged, project)) is None:
            return CiJobs()
        found = read_ci(merged, language.name)
        jobs, skipped = list(found.jobs), list(found.skipped)
        if isinstance(project.ci, str):
            named = [job for job in jobs if project.ci in job.source]
            skipped += [] if named else [f'No job has "{project.ci}" in its name, so the setting `ci` is not used.']
            jobs = named or jobs
        runnable = [job for job in jobs if self._can_start_servers(job, project)]
        why = "the settings start their own" if project.services else "this sandbox cannot start them"
        skipped += [f"{job.source} is not used: it has services, and {why}." for job in jobs if job not in runnable]
        if self.change.base_commit != self._merged_commit and any(job.setup or job.prepare for job in runnable):
            earlier = read_ci(replace(merged, commit=self.change.base_commit), language.name).jobs
            runnable = [_without_new_steps(job, earlier) if earlier else job for job in runnable]
        wanted = {words for job in runnable for words in _needs(job) if re.search(words, self._added, re.IGNORECASE)}
        runnable.sort(key=lambda job: len(wanted - _needs(job)))
        return CiJobs(tuple(map(self._without_absent_images, runnable)), tuple(skipped))

    def _can_start_servers(self, job: CiJob, project: ProjectSettings) -> bool:
        servers = [service for service in job.services if service.kind]
        return not (servers and project.services) and all(map(self.can_run, servers))

    def _without_absent_images(self, job: CiJob) -> CiJob:
        absent = [service for service in job.services if not self.can_run(service)]
        return replace(
            job,
            services=tuple(service for service in job.services if service not in absent),
            skipped=(
                *job.skipped,
                *(f"The service {it.name} is left out: {it.image} cannot run here." for it in absent),
            ),
        )

    @cached_property
    def _added(self) -> str:
        lines = (line for file in file_patches(self.change.hidden_tests) for line in file.lines(b"+"))
        return b"\n".join(lines).decode(errors="replace")


def _needs(job: CiJob) -> set[str]:
    """Returns a regular expression for each of a job's services, which matches the code that uses it."""
    return {_WORDS[it.kind] if it.kind else rf"\b{re.escape(it.name)}" for it in job.services}


def _without_new_steps(job: CiJob, earlier: tuple[CiJob, ...]) -> CiJob:
    """Drops the steps that the change itself adds to CI, since another solution need not make them work."""
    known = {step for old in earlier for step in (*old.setup, *old.prepare)}

    def kept(steps: tuple[str, ...]) -> Iterator[str]:
        return (step for step in steps if step in known)

    return replace(job, setup=tuple(kept(job.setup)), prepare=tuple(kept(job.prepare)))
