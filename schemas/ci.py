"""Defines what a repository's CI and Compose files say about how one project is tested."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum


class ServiceKind(StrEnum):
    """The servers that a sandbox installs from Debian. Any other service runs from its own image."""

    POSTGRESQL = "PostgreSQL"
    MYSQL = "MariaDB"
    REDIS = "Redis"


_IMAGES = {
    ServiceKind.POSTGRESQL: r"postgres(ql)?|postgis|pgvector",
    ServiceKind.MYSQL: r"mysql(-server)?|mariadb",
    ServiceKind.REDIS: r"redis|valkey",
}


@dataclass(frozen=True)
class Service:
    """A server that the tests talk to, described as a container of its image would be."""

    name: str
    image: str
    hosts: tuple[str, ...] = ()
    """The host names, other than localhost, at which the project expects it."""
    ports: Mapping[int, int] = field(default_factory=dict)
    """Maps each port that is published on localhost to the server's own port."""
    env: Mapping[str, str] = field(default_factory=dict)
    command: tuple[str, ...] = ()

    @property
    def kind(self) -> ServiceKind | None:
        name = re.split("[:@]", self.image.rpartition("/")[2])[0]
        return next((kind for kind, pattern in _IMAGES.items() if re.fullmatch(pattern, name)), None)


class Runner(StrEnum):
    """The test runners that are recognised in a CI job's commands."""

    PYTEST = "pytest"
    DJANGO = "manage.py test"
    UNITTEST = "unittest"
    GO = "go test"
    CARGO = "cargo test"
    JAVASCRIPT = "JavaScript"
    OTHER = "other"


@dataclass(frozen=True)
class RunnerCommand:
    """A command that starts a test runner."""

    runner: Runner
    arguments: tuple[str, ...] = ()
    """The words after the runner's name, with variables expanded and unresolved words left out."""


@dataclass(frozen=True)
class CiJob:
    """One way in which a repository tests a project: a CI job, with one entry of its matrix."""

    source: str
    """Names the job to a person, and identifies it among the jobs of one commit."""
    commands: tuple[RunnerCommand, ...] = ()
    packages: tuple[str, ...] = ()
    """The packages that the job installs with apt. Debian may not have all of them."""
    services: tuple[Service, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    setup: tuple[str, ...] = ()
    """Shell commands that prepare the tests and need no service. Each starts in the project's folder."""
    prepare: tuple[str, ...] = ()
    """Shell commands that prepare the running services, such as migrations. Each starts in the project's folder."""
    skipped: tuple[str, ...] = ()
    """A sentence for each step, variable or service of the job that is not used, with the reason."""


NO_JOB = CiJob("")


@dataclass(frozen=True)
class CiJobs:
    """The distinct ways in which one commit's CI tests a project, the simplest first."""

    jobs: tuple[CiJob, ...] = ()
    skipped: tuple[str, ...] = ()
    """A sentence for each file or job that could not be read, with the reason."""
