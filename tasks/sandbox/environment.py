"""Defines the base class of ownbench's Harbor environments, and starts sandboxes outside a trial."""

from abc import abstractmethod
from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import Any

from harbor.environments.base import BaseEnvironment, SandboxBuildFailedError
from harbor.environments.factory import EnvironmentFactory
from harbor.models.task.config import TaskConfig
from harbor.models.trial.config import EnvironmentConfig
from harbor.models.trial.paths import TrialPaths

from ownbench.schemas.records import SandboxKind
from ownbench.tasks.runtime.threads import in_thread, in_thread_shielded
from ownbench.tasks.sandbox import PROVIDERS
from ownbench.tasks.sandbox.limits import note_limits
from ownbench.tasks.sandbox.provider import EnvironmentBuildError
from ownbench.tasks.task_folder import TaskFolder
from ownbench.warehouse.workspace import Workspace

LOG_FOLDERS = ("logs", "logs/agent", "logs/verifier", "logs/artifacts", "logs/remote")


class Sandbox[Built](BaseEnvironment):
    """Builds and starts a task's environment. `Built` is the type of what is built, such as an image's tag."""

    def __init__(self, *args: Any, workspace: str, **kwargs: Any) -> None:
        self.workspace = Workspace(Path(workspace))
        super().__init__(*args, **kwargs)

    def _validate_definition(self) -> None:
        if not (self.environment_dir / "dependencies" / "install.sh").is_file():
            raise FileNotFoundError(f"{self.environment_dir} is not the environment of a task that ownbench built")

    async def start(self, force_build: bool) -> None:
        try:
            built = await in_thread(self._build)
        except EnvironmentBuildError as error:
            raise SandboxBuildFailedError(error.summary) from error
        await in_thread_shielded(self._start, built)

    def _note_limits(self, sentences: Iterable[str]) -> None:
        # A gate's sandbox has the task's folder as its trial folder, and nothing may be written there.
        if self.trial_paths.trial_dir != self.environment_dir.parent:
            note_limits(self.trial_paths.trial_dir, sentences)

    @abstractmethod
    def _build(self) -> Built: ...

    @abstractmethod
    def _start(self, built: Built) -> None: ...


def environment_config(workspace: Workspace, kind: SandboxKind) -> EnvironmentConfig:
    """Returns the settings that make Harbor use one of ownbench's sandboxes."""
    return EnvironmentConfig(import_path=PROVIDERS[kind].environment_class, kwargs={"workspace": str(workspace.root)})


def new_sandbox(workspace: Workspace, kind: SandboxKind, task: TaskFolder) -> BaseEnvironment:
    """Creates the same sandbox that a trial of the task would get, without starting it."""
    return EnvironmentFactory.create_environment_from_config(
        environment_config(workspace, kind),
        environment_dir=task.environment,
        environment_name=task.path.name,
        session_id=f"{task.path.name}__gate",
        trial_paths=TrialPaths(task.path),
        task_env_config=TaskConfig.model_validate_toml(task.config.read_text(encoding="utf-8")).environment,
    )


def open_sandbox(
    workspace: Workspace, kind: SandboxKind, task: TaskFolder
) -> AbstractAsyncContextManager[BaseEnvironment]:
    """Runs a new sandbox for the task for the length of an `async with` block."""
    return started(new_sandbox(workspace, kind, task))


@asynccontextmanager
async def started(sandbox: BaseEnvironment) -> AsyncIterator[BaseEnvironment]:
    """Starts a sandbox, and removes it when the block ends."""
    try:
        await sandbox.start(force_build=False)
        yield sandbox
    finally:
        await sandbox.stop(delete=True)
