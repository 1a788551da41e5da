"""One attempt, through Harbor's trial loop, on this machine. It leaves the attempt's folder, and no record."""

import contextlib
import logging

from harbor.models.trial.config import TaskConfig, TrialConfig
from harbor.models.trial.error_policy import ErrorPolicyOverride
from harbor.models.trial.result import TrialResult
from harbor.trial.trial import Trial as HarborTrial
from harbor.utils.logger import logger as harbor_logger

from ownbench.schemas.records import SandboxKind
from ownbench.tasks.task_folder import TaskFolder
from ownbench.tasks.sandbox import remote
from ownbench.tasks.sandbox.environment import environment_config
from ownbench.tasks.trial.agent_hooks import Escort, Liaison
from ownbench.tasks.trial.evidence import GUESSED_ERRORS
from ownbench.tasks.agents.baselines import HARNESSES
from ownbench.tasks.trial.spec import Slot

# Harbor keeps its debugging lines in each attempt's trial.log, and they would flood a worker's console.
harbor_logger.propagate = False
harbor_logger.addHandler(logging.NullHandler())


async def through_harbor(slot: Slot, attempt: int, liaison: Liaison | None) -> TrialResult:
    """A baseline has no liaison."""
    workspace, sandbox = slot.workspace, slot.config.sandbox
    task, escort = TaskFolder(workspace.task_folder(slot.task)), Escort(workspace, liaison) if liaison else None
    async with contextlib.AsyncExitStack() as stack:
        if isinstance(sandbox, SandboxKind):
            environment = environment_config(workspace, sandbox)
        else:
            environment = remote.environment_config(sandbox, workspace.settings().remote_sandbox)
            if liaison and escort:
                scratch, gateway = stack.enter_context(workspace.scratch()), liaison.line.url if liaison.line else None
                task = remote.sealed(task, scratch, gateway, installs=escort.agent.installs_itself)
        config = TrialConfig(
            task=TaskConfig(path=task.path),
            trial_name=slot.trial_id(attempt),
            trials_dir=workspace.run_folder(slot.run_id),
            agent=escort.agent_config() if escort else HARNESSES[slot.config.harness].agent_config(task, slot.repeat),
            environment=environment,
            override_error_policy=dict.fromkeys(
                sorted(GUESSED_ERRORS) if escort else (), ErrorPolicyOverride(should_grade=True)
            ),
        )
        with contextlib.nullcontext() if isinstance(sandbox, SandboxKind) else remote.explaining(sandbox):
            trial = await HarborTrial.create(config)
        stack.callback(_forget, trial.logger)
        if escort:
            stack.push_async_callback(escort.leave)
            await escort.join(trial)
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
