"""Writes the two files that make a run's folder a Harbor job, so that `harbor view` opens it."""

import contextlib
import uuid

from harbor.models.job.config import JobConfig
from harbor.models.job.result import JobResult, JobStats
from harbor.models.trial.config import AgentConfig, TaskConfig
from harbor.models.trial.result import TrialResult
from pydantic import ValidationError

from ownbench.schemas.records import Manifest, now
from ownbench.warehouse.store import write_atomically
from ownbench.warehouse.workspace import Workspace


def write_harbor_job(workspace: Workspace, manifest: Manifest, *, finished: bool) -> None:
    folder = workspace.run_folder(manifest.run_id)
    config = JobConfig(
        job_name=manifest.run_id,
        jobs_dir=folder.parent,
        n_attempts=manifest.k,
        n_concurrent_trials=manifest.workers,
        agents=[AgentConfig(name=config.harness, model_name=config.model) for config in manifest.configs],
        tasks=[TaskConfig(path=workspace.task_folder(task)) for task in manifest.tasks],
    )
    stats = JobStats()
    for path in folder.glob("*/result.json"):
        with contextlib.suppress(ValidationError):  # cut short by a kill
            stats.increment(TrialResult.model_validate_json(path.read_bytes()))
    result = JobResult(
        id=uuid.uuid5(uuid.NAMESPACE_OID, manifest.run_id),
        started_at=manifest.started_at,
        finished_at=now() if finished else None,
        n_total_trials=manifest.k * len(manifest.tasks) * len(manifest.configs),
        stats=stats,
    )
    write_atomically(folder / "config.json", config.model_dump_json(indent=2))
    write_atomically(folder / "result.json", result.model_dump_json(indent=2))
