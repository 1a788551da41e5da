"""One attempt, through Harbor's trial loop, on this machine. It leaves the attempt's folder, and no record."""

import contextlib
import logging

from harbor.models.trial.config import TaskConfig, TrialConfig
from harbor.models.trial.error_policy import ErrorPolicyOverride
from harbor.models.trial.result import TrialResult
from harbor.trial.trial import Trial as HarborTrial
from harbor.utils.logger import logger as harbor_logger

from ownbench.schemas.records import SandboxKind
from ownbench.tasks.agents.baselines import BASELINE_AGENTS
from ownbench.tasks.sandbox import remote
from ownbench.tasks.sandbox.environment import environment_config
from ownbench.tasks.task_folder import TaskFolder
from ownbench.tasks.trial.agent_hooks import AgentHooks, GatewayLink
from ownbench.tasks.trial.evidence import GUESSED_ERRORS
from ownbench.tasks.trial.spec import TrialSpec

# Harbor keeps its debugging lines in each attempt's trial.log, and they would flood a worker's console.
harbor_logger.propagate = False
harbor_logger.addHandler(logging.NullHandler())


async def run_harbor_trial(trial_spec: TrialSpec, attempt: int, gateway_link: GatewayLink | None) -> TrialResult:
    """A baseline has no liaison."""
    workspace, sandbox = trial_spec.workspace, trial_spec.config.sandbox
    task, hooks = (
        TaskFolder(workspace.task_folder(trial_spec.task)),
        AgentHooks(workspace, gateway_link) if gateway_link else None,
    )
    async with contextlib.AsyncExitStack() as stack:
        if isinstance(sandbox, SandboxKind):
            environment = environment_config(workspace, sandbox)
        else:
            environment = remote.environment_config(sandbox, workspace.settings().remote_sandbox)
            if gateway_link and hooks:
                scratch, gateway = (
                    stack.enter_context(workspace.scratch()),
                    gateway_link.address.url if gateway_link.address else None,
                )
                task = remote.with_network_allowlist(task, scratch, gateway, installs=hooks.agent.installs_itself)
        config = TrialConfig(
            task=TaskConfig(path=task.path),
            trial_name=trial_spec.trial_id(attempt),
            trials_dir=workspace.run_folder(trial_spec.run_id),
            agent=hooks.agent_config()
            if hooks
            else BASELINE_AGENTS[trial_spec.config.harness].agent_config(task, trial_spec.repeat),
            environment=environment,
            override_error_policy=dict.fromkeys(
                sorted(GUESSED_ERRORS) if hooks else (), ErrorPolicyOverride(should_grade=True)
            ),
        )
        with contextlib.nullcontext() if isinstance(sandbox, SandboxKind) else remote.explaining(sandbox):
            trial = await HarborTrial.create(config)
        stack.callback(_forget, trial.logger)
        if hooks:
            stack.push_async_callback(hooks.detach)
            await hooks.attach(trial)
        return await trial.run()


def _forget(logger: logging.Logger) -> None:
    """Harbor names a dozen loggers after each trial, and Python would keep them all until it exits."""
    loggers = logging.root.manager.loggerDict
    for name in list(loggers):
        if name == logger.name or name.startswith(f"{logger.name}."):
            loggers.pop(name, None)
    parent = logger.name
    while parent := parent.rpartition(".")[0]:
        if isinstance(placeholder := loggers.get(parent), logging.PlaceHolder):
            placeholder.loggerMap.pop(logger, None)
