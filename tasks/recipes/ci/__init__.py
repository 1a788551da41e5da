"""Reads how a repository's CI and Compose files test a project, without running any of their commands.

`github` and `gitlab` walk each job and hand its scripts to `shell`. `programs` follows each command through wrappers
and task runners into a `Trace`. `job` keeps what is safe and useful of a trace, and `order` ranks the results.
"""

from ownbench.schemas.ci import CiJobs
from ownbench.tasks.recipes.ci.fallback import compose_job
from ownbench.tasks.recipes.ci.files import Files
from ownbench.tasks.recipes.ci.github import read_workflows
from ownbench.tasks.recipes.ci.gitlab import read_pipeline
from ownbench.tasks.recipes.ci.job import Found, jobs_in, reasons_for_no_tests
from ownbench.tasks.recipes.ci.limits import Budget
from ownbench.tasks.recipes.ci.order import in_order
from ownbench.tasks.recipes.ci.programs import follow
from ownbench.tasks.recipes.ci.trace import Reading
from ownbench.tasks.repo.snapshot import Snapshot

MAX_SENTENCES = 50


def read_ci(project: Snapshot, language: str) -> CiJobs:
    """Returns the jobs that test the project at this commit."""
    reading = Reading(Files(project), follow)
    read_workflows(reading)
    read_pipeline(reading)
    # What was followed before the work ran out is still used.
    reading.files.budget = Budget()
    found: list[Found] = []
    doubts: list[tuple[str, str]] = []
    for trace in reading.traces:
        with reading.tolerating(trace.source):
            found += (own := jobs_in(trace, language))
            doubts += [] if own else [(trace.source, sentence) for sentence in reasons_for_no_tests(trace)]
    jobs = in_order(found)
    reading.skipped += [f"In {source}: {sentence}" for source, sentence in doubts if not jobs or "test" in source]
    if not any(job.services for job in jobs):
        jobs += filter(None, [compose_job(reading, language, jobs[0] if jobs else None)])
    return CiJobs(tuple(jobs), tuple(dict.fromkeys(reading.skipped))[:MAX_SENTENCES])
