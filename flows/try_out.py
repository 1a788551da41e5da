"""The whole pipeline with the baselines."""

from pathlib import Path

from prefect import flow

from ownbench.flows.build import build_tasks
from ownbench.flows.run import run_trials
from ownbench.schemas.records import BASELINES
from ownbench.schemas.requests import BuildRequest, RunRequest
from ownbench.tasks.curation.decisions import approve_pending
from ownbench.tasks.taskgen.result import require_valid
from ownbench.warehouse.workspace import Workspace


@flow(name="ownbench try", flow_run_name="try {request.repos[0]}", persist_result=False)
async def try_out(workspace: Path, request: BuildRequest, k: int = 5) -> str:
    """Gives the run's id."""
    valid = require_valid(await build_tasks(workspace, request))
    approve_pending(Workspace.open(workspace), valid)
    trials = RunRequest(configs=BASELINES, task_ids=valid, k=k, sandbox=request.sandbox, workers=request.workers)
    return await run_trials(workspace, trials)
