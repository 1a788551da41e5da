"""Runs one of Harbor's baselines, oracle or nop, on a task outside any run."""

from harbor.models.trial.config import AgentConfig, TaskConfig, TrialConfig
from harbor.trial.trial import Trial

from ownbench.schemas.records import SandboxKind
from ownbench.tasks.runtime.text import read_text
from ownbench.tasks.sandbox.environment import environment_config
from ownbench.tasks.task_folder import TaskFolder
from ownbench.warehouse.workspace import Workspace


async def run_baseline(
    workspace: Workspace, kind: SandboxKind, task: TaskFolder, agent: str
) -> tuple[float | None, str]:
    """Returns the baseline's reward and the verifier's log. The reward is None if the sandbox or verifier failed."""
    with workspace.scratch() as scratch:
        config = TrialConfig(
            task=TaskConfig(path=task.path),
            trials_dir=scratch,
            agent=AgentConfig(name=agent),
            environment=environment_config(workspace, kind),
        )
        try:
            trial = await Trial.create(config)
        except (ValueError, OSError, RuntimeError) as error:
            return None, f"Harbor cannot run the task here: {error}"
        result = await trial.run()
        log = read_text(trial.paths.test_stdout_path)
    if result.exception_info:
        return None, f"{log}\n{result.exception_info.exception_type}: {result.exception_info.exception_message}"
    return ((result.verifier_result and result.verifier_result.rewards) or {}).get("reward"), log
