"""Lets one of Harbor's adapters install its agent on a task's image, with network access and before any trial."""

import asyncio
from collections import defaultdict
from weakref import WeakKeyDictionary

from harbor.agents.factory import AgentFactory
from harbor.models.task.config import TaskConfig
from harbor.models.trial.config import AgentConfig
from harbor.models.trial.paths import TrialPaths

from ownbench.schemas.records import SandboxKind
from ownbench.tasks.registries import redact
from ownbench.tasks.registries.settings import read_registry_settings
from ownbench.tasks.runtime.threads import in_thread
from ownbench.tasks.sandbox.docker.build import build_network
from ownbench.tasks.sandbox.docker.environment import DockerEnvironment
from ownbench.tasks.sandbox.docker.provider import engine, has_image, task_image
from ownbench.tasks.sandbox.environment import new_sandbox, started
from ownbench.tasks.sandbox.provider import BUILD_SECONDS
from ownbench.tasks.task_folder import TaskFolder

_LOCKS: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[str, asyncio.Lock]] = WeakKeyDictionary()


class AgentInstallError(Exception):
    """Signals that the installer of Harbor's adapter failed."""


async def image_with(trial_sandbox: DockerEnvironment, config: AgentConfig, label: str) -> str:
    """Returns the tag of the task's image with the agent installed, and builds that image if it is missing."""
    workspace, task = trial_sandbox.workspace, TaskFolder(trial_sandbox.environment_dir.parent)
    tag = f"{(await in_thread(task_image, workspace, task.environment))[0]}-with-{label}"
    async with _LOCKS.setdefault(asyncio.get_running_loop(), defaultdict(asyncio.Lock))[tag]:
        if has_image(tag):
            return tag
        sandbox = new_sandbox(workspace, SandboxKind.DOCKER, task)
        assert isinstance(sandbox, DockerEnvironment)
        sandbox.container.network = build_network(engine(), read_registry_settings())
        with workspace.scratch() as scratch:
            sandbox.trial_paths = TrialPaths(scratch)
            sandbox.trial_paths.agent_dir.mkdir()
            agent = AgentFactory.create_agent_from_config(config, logs_dir=sandbox.trial_paths.agent_dir)
            async with started(sandbox):
                try:
                    user = TaskConfig.model_validate_toml(task.config.read_text("utf-8")).agent.user
                    with sandbox.with_default_user(user):
                        await asyncio.wait_for(agent.setup(sandbox), BUILD_SECONDS)
                except (RuntimeError, TimeoutError) as error:
                    raise AgentInstallError(redact(str(error))[-300:]) from error
                await sandbox.exec("rm -rf /logs", user="root")
                await in_thread(engine().api.commit, sandbox.container.id, tag)
    return tag
