"""What a person asks of a flow. These are the flows' typed parameters."""

import os
import uuid
from datetime import date

from pydantic import Field, PositiveInt
from pydantic.json_schema import SkipJsonSchema

from ownbench.schemas.records import AnySandbox, Difficulty, Frozen, SandboxKind

MAX_WORKERS = 256
MAX_REPEATS = 1000
MAX_TASKS = 100_000
BUILD_LIMIT = 20


def default_workers() -> int:
    return min(os.cpu_count() or 1, 8)


class Selection(Frozen):
    """Which of a repository's pull requests to examine."""

    limit: int | None = Field(default=None, ge=1)
    """How many candidates with both test and source changes, counted from the newest."""
    numbers: tuple[int, ...] = ()
    since: date | None = None
    revision: str = "HEAD"
    tiers: dict[Difficulty, PositiveInt] = Field(default_factory=dict)
    """How many valid tasks of each tier to find, for each repository."""


class BuildRequest(Frozen):
    build_id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    """Ties together the model calls of one build, for the budget. Leave it out."""
    repos: tuple[str, ...] = ()
    """None named, with `takes_imports` off, means all that the settings name."""
    selection: Selection = Selection(limit=BUILD_LIMIT)
    retry_failures: bool = False
    takes_imports: bool = False
    """Whether imported tasks are validated too."""
    sandbox: SandboxKind = SandboxKind.DOCKER
    workers: int = Field(default_factory=default_workers, ge=1, le=MAX_WORKERS)


class RunRequest(Frozen):
    configs: tuple[str, ...] = ()
    """None named means those in the settings or, if there are none, the baselines."""
    task_ids: frozenset[str] | None = None
    k: int = Field(default=5, ge=1, le=MAX_REPEATS)
    sandbox: AnySandbox = SandboxKind.DOCKER
    workers: int = Field(default_factory=default_workers, ge=1, le=MAX_WORKERS)
    """Left out, on a cluster it is the number of the cluster's threads."""
    resume: bool = False
    run_id: str | None = None
    race: bool = False
    budget_usd: float | None = Field(default=None, ge=0)
    """In place of `run_usd` in the settings."""
    is_nightly: SkipJsonSchema[bool] = Field(default=False, exclude=True)


class NightRequest(Frozen):
    """What is left out is as `[nightly]` in the settings has it."""

    configs: tuple[str, ...] = ()
    k: int | None = Field(default=None, ge=1, le=MAX_REPEATS)
    sandbox: AnySandbox = SandboxKind.DOCKER
    workers: int | None = Field(default=None, ge=1, le=MAX_WORKERS)
    budget_usd: float | None = Field(default=None, ge=0)
    baseline_run: str | None = None
