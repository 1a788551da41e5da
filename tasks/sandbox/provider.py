"""What a kind of sandbox must provide. Nothing here imports Harbor, so `doctor` and `clean` need not."""

from pathlib import Path
from typing import Protocol

from ownbench.schemas.errors import SandboxUnavailableError
from ownbench.warehouse.workspace import Workspace

BUILD_SECONDS = 1800
KEPT_A_CREDENTIAL = "That file holds a credential of your package index or proxy, so the environment was not kept."


class EnvironmentBuildError(Exception):
    """One task's environment cannot be built."""

    def __init__(self, summary: str, log: str) -> None:
        super().__init__(summary, log)
        self.summary = summary
        self.log = log

    @classmethod
    def from_log(cls, log: str) -> "EnvironmentBuildError":
        lines = [line.strip() for line in log.splitlines() if line.strip()]
        last_words = " | ".join(lines[-4:])[-500:]
        return cls(
            f"The set-up failed; `image`, `packages` and `setup` in ownbench.toml override it. It ended: {last_words}",
            log,
        )


def missing_images(images: list[str]) -> SandboxUnavailableError:
    return SandboxUnavailableError(
        f"the base image {' and '.join(images)} cannot be had.",
        f"make `docker pull {images[0]}` work, name another `image` in ownbench.toml, or use --sandbox local",
    )


class Provider(Protocol):
    environment_class: str
    """The import path of its Harbor environment."""

    def check(self) -> None:
        """Raises `SandboxUnavailableError` if no sandbox can start."""

    def can_have(self, image: str) -> bool:
        """Whether a base image is at hand or can be fetched."""

    def prepare(self, workspace: Workspace, environment: Path) -> str:
        """Builds a task's `environment/` unless that was done before, and gives the log."""

    def sweep(self, workspace: Workspace) -> int:
        """Removes the workspace's sandboxes, and counts them. The caller holds the workspace's lock."""
