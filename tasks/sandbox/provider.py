"""Defines what each kind of sandbox must provide. It does not import Harbor, which is slow to load."""

from pathlib import Path
from typing import Protocol

from ownbench.schemas.errors import SandboxUnavailableError
from ownbench.warehouse.analysis.format import agreeing, some
from ownbench.warehouse.workspace import Workspace

BUILD_SECONDS = 1800
CREDENTIAL_FOUND = "That file holds a credential of your package index or proxy, so the environment was not kept."


class EnvironmentBuildError(Exception):
    """One task's environment cannot be built."""

    def __init__(self, summary: str, log: str) -> None:
        super().__init__(summary, log)
        self.summary = summary
        self.log = log

    @classmethod
    def from_log(cls, log: str) -> "EnvironmentBuildError":
        """Creates the error from a failed build's log, and quotes the log's last lines in the summary."""
        lines = [line.strip() for line in log.splitlines() if line.strip()]
        ending = " | ".join(lines[-4:])[-500:]
        advice = "`image`, `packages` and `setup` in ownbench.toml override it"
        return cls(f"The environment's setup failed; {advice}. The log ends with: {ending}", log)


def missing_images(images: list[str]) -> SandboxUnavailableError:
    """Returns the error for base images that are not on this machine and cannot be pulled."""
    return SandboxUnavailableError(
        f"the base {agreeing(len(images), 'image', 'images')} {some(images)} cannot be pulled.",
        f"make `docker pull {images[0]}` work, name another `image` in ownbench.toml, or use --sandbox local",
    )


class Provider(Protocol):
    """Builds environments for one kind of sandbox, and cleans up after it."""

    environment_class: str
    """The import path of the provider's Harbor environment."""

    def check(self) -> None:
        """Raises `SandboxUnavailableError` if no sandbox can start."""

    def can_have(self, image: str) -> bool:
        """Pulls a base image if it is needed and missing, and returns whether it is now available."""

    def prepare(self, workspace: Workspace, environment: Path) -> str:
        """Builds a task's `environment/` unless it is already built, and returns the build log."""

    def sweep(self, workspace: Workspace) -> int:
        """Removes the workspace's sandboxes and returns how many there were. The caller holds the workspace's lock."""
