"""Runs one attempt at a trial, and decides whether the trial is retried."""

import asyncio

from harbor.models.trial.result import TrialResult

from ownbench.schemas.errors import SandboxUnavailableError
from ownbench.schemas.records import Outcome, SandboxKind, Trial, now
from ownbench.tasks.run.context import RunContext
from ownbench.tasks.run.gateway_session import GatewaySession
from ownbench.tasks.runtime.progress import reporter
from ownbench.tasks.trial.outcome import Evidence
from ownbench.tasks.trial.record import STOPPED, record_attempt, record_result
from ownbench.tasks.trial.spec import TrialSpec


class EnvError(Exception):
    """An attempt ended in an environment error, which is not the agent's fault and is not scored."""


class RetriableEnvError(EnvError):
    """An attempt ended in an environment error, and its trial has attempts left."""


async def run_attempt(spec: TrialSpec, context: RunContext) -> Trial:
    """Runs the next attempt at a trial, and records it however it ends."""
    spec.workspace.require_space()
    attempt, started_at = len(spec.attempts()) + 1, now()
    spec.folder(attempt).mkdir(parents=True)
    # If the disk is full the attempt is left unrecorded, so that it does not count against the trial.
    try:
        result = await _execute(spec, attempt, context)
    except (asyncio.CancelledError, SandboxUnavailableError):
        record_attempt(spec, attempt, STOPPED, started_at)
        raise
    except Exception as error:
        spec.workspace.require_space()
        trial = record_attempt(spec, attempt, Evidence(exception=type(error).__name__, message=str(error)), started_at)
    else:
        if result.exception_info:
            spec.workspace.require_space()
        trial = record_result(spec, attempt, result)
    context.shadow.send(trial)
    _warn_of_mismatches(trial, context)
    return trial


def raise_for_env_error(trial: Trial, spec: TrialSpec, context: RunContext) -> None:
    """Raises if the attempt ended in an environment error. The error's class says whether to retry the trial."""
    if trial.outcome is not Outcome.ENV_ERROR:
        return
    # If the Docker engine is gone the run stops here, or every other trial would use up its attempts too.
    if isinstance(spec.config.sandbox, SandboxKind):
        context.executor.check(spec.config.sandbox)
    may_retry = not spec.is_done() and context.may_start(spec.config)
    raise RetriableEnvError(trial.error) if may_retry else EnvError(trial.error)


async def _execute(spec: TrialSpec, attempt: int, context: RunContext) -> TrialResult:
    if not context.resolved_configs[spec.config.config_id].config_spec.is_agent:
        return await context.executor.execute(spec, attempt, None)
    session = GatewaySession(context, spec, attempt)
    try:
        session.open()
        return await context.executor.execute(spec, attempt, session)
    finally:
        await session.close()


def _warn_of_mismatches(trial: Trial, context: RunContext) -> None:
    """Warns if the effort that was sent, or the model that answered, is not the one that the config asks for."""
    if not trial.answering_model:
        return
    resolved = context.resolved_configs[trial.config_id]
    config, models, warn = resolved.config, resolved.config_spec.models, reporter.get().warn
    if config.effort and trial.effort_sent != config.effort:
        warn(f"{config.name} asks for the effort {config.effort}, but its harness sends {trial.effort_sent or 'none'}.")
    asked = models[0].api_name.rpartition("/")[2] if models else ""
    if asked.lower().removesuffix("-latest") not in trial.answering_model.lower():
        warn(f"{config.name} asks for {config.model}, but {trial.answering_model} answers.")
