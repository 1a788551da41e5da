"""Reads how a repository's CI and Compose files test a project, without running any of their commands."""

from ownbench.schemas.ci import CiJobs
from ownbench.tasks.repo.snapshot import Snapshot


def read_ci(project: Snapshot, language: str) -> CiJobs:
    """Returns the jobs that test the project at this commit."""
    return CiJobs()
