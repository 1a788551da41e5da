"""What a language must provide."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from subprocess import CompletedProcess
from typing import Literal, Protocol

from ownbench.schemas.settings import ProjectSettings
from ownbench.tasks.recipes.build_steps import build_steps
from ownbench.tasks.repo.snapshot import Snapshot

UvRunner = Callable[[Sequence[str], Path], CompletedProcess[str]]
"""Runs uv with these arguments on a folder, in a place where the user lets a package's own code run."""


@dataclass(frozen=True)
class Recipe:
    """How one project is installed and tested at one commit.

    Scripts run under bash, and find the sandbox's folders below `$OWNBENCH_ROOT`. `$OWNBENCH_PRIVATE` is a folder
    outside the tree for this project's dependencies. The agent may write to `/var/cache/ownbench`; local sandboxes
    also share `$OWNBENCH_CACHE`, whose path never changes.
    """

    language: str
    summary: str
    image: str
    packages: tuple[str, ...]
    toolchain: str | None
    """A command that adds the installer to the image. The local sandbox has it already."""
    activate: str
    """A script that every shell in the sandbox starts with."""
    install: str
    """A script that installs from `dependency_files`, and does not see the repository: tasks share its result."""
    setup: tuple[str, ...]
    """Commands that run in the project's folder, once for each task."""
    test: str
    """A command that writes a JUnit report to `{report}`, on the files in `{files}` or else on all."""
    id_style: Literal["pytest", "dotted"]
    test_file_pattern: str
    """The files that may be named in `{files}`."""
    skip_argument: str | None = None
    """What to put in `{files}` to run everything but `{file}`."""
    rebuild: tuple[str, ...] = ()
    """Commands that make again, from the agent's work and with no network, what the set-up compiled or generated."""
    rebuild_tools: str = ""
    """A script that ends the set-up, and installs what those commands need."""
    rebuild_folders: tuple[str, ...] = ()
    """Globs, below `$OWNBENCH_ROOT`, for the folders outside the tree that those commands write to."""
    runs_doctests: bool = False
    helpers: tuple[Path, ...] = ()
    """Files that the test command needs in `/tests`."""
    dependency_files: Mapping[str, str] = field(default_factory=dict)
    added_dependencies: tuple[str, ...] = ()
    """Those that the change adds. The instruction names them."""
    litter: tuple[str, ...] = ()
    """Patterns, as in .gitignore, for what installing and testing leave in the tree."""
    programs: tuple[str, ...] = ()
    """What the local sandbox needs on the machine, in place of the image."""
    services: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()

    def overridden_by(self, settings: ProjectSettings) -> "Recipe":
        """All but `test`, which the language takes in, since it knows the runners."""
        return replace(
            self,
            image=settings.image or self.image,
            packages=(*self.packages, *settings.packages),
            setup=self.setup if settings.setup is None else settings.setup,
            rebuild=(*build_steps(settings.setup or ()), *self.rebuild),
            services=settings.services,
            env=settings.env,
        )


class Language(Protocol):
    name: str
    manifests: tuple[str, ...]
    """Files that mark a folder as one of its projects."""
    has_workspaces: bool
    """Whether a project installs and tests those of its language that lie inside it."""

    def recognises(self, snapshot: Snapshot) -> bool: ...

    def detect(self, base: Snapshot, merged: Snapshot, settings: ProjectSettings) -> Recipe:
        """The recipe as the files give it, without the network."""

    def freeze(self, recipe: Recipe, base: Snapshot, merged: Snapshot, cache: Path, run_uv: UvRunner) -> Recipe:
        """The same recipe with an exact version for every dependency. Only `run_uv` may run a package's code."""

    def shipped(self, snapshot: Snapshot) -> set[str]:
        """The files and folders at the project's top that its packaging lists. Empty if that is not sure."""
