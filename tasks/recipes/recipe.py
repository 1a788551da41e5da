"""Defines a recipe, and the protocol that each supported language implements to produce one."""

import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from subprocess import CompletedProcess
from typing import Literal, Protocol

from ownbench.schemas.ci import CiJob, Service
from ownbench.schemas.settings import ProjectSettings
from ownbench.tasks.recipes.build_steps import build_steps
from ownbench.tasks.repo.snapshot import Snapshot

STEP_FAILED = "This step of CI failed, and is passed over:"

UvRunner = Callable[[Sequence[str], Path], CompletedProcess[str]]
"""Runs uv with the given arguments in a folder, somewhere that the user allows a package's build code to run."""


@dataclass(frozen=True)
class Recipe:
    """Describes how one project is installed and tested at one commit.

    Scripts run under bash, and find the sandbox's folders below `$OWNBENCH_ROOT`. `$OWNBENCH_PRIVATE` is a folder
    outside the source tree for this project's dependencies. The agent may write to `/var/cache/ownbench`. Local
    sandboxes also share `$OWNBENCH_CACHE`, whose path never changes.
    """

    language: str
    summary: str
    image: str
    packages: tuple[str, ...]
    toolchain: str | None
    """A command that adds the package installer to the image. The local sandbox uses the host's installer."""
    activate: str
    """A script that every shell in the sandbox starts with."""
    install: str
    """A script that installs from `dependency_files`. It cannot see the repository, so tasks share its result."""
    setup: tuple[str, ...]
    """Commands that run in the project's folder, once for each task."""
    test: str
    """A command that runs the test files in `{files}`, or all if none, and writes a JUnit report to `{report}`."""
    id_style: Literal["pytest", "dotted"]
    test_file_pattern: str
    """A regular expression for the files that may be named in `{files}`."""
    skip_argument: str | None = None
    """The argument to put in `{files}` to run every test file except `{file}`."""
    rebuild: tuple[str, ...] = ()
    """Commands that rebuild the compiled and generated files from the agent's work, without a network."""
    rebuild_tools: str = ""
    """A script that runs at the end of the set-up, and installs the tools that `rebuild` needs."""
    rebuild_folders: tuple[str, ...] = ()
    """Globs, relative to `$OWNBENCH_ROOT`, for the folders outside the source tree that `rebuild` writes to."""
    runs_doctests: bool = False
    helpers: tuple[Path, ...] = ()
    """Files that the test command needs in `/tests`."""
    dependency_files: Mapping[str, str] = field(default_factory=dict)
    added_dependencies: tuple[str, ...] = ()
    """The dependencies that the pull request adds. The task's instruction names them."""
    litter: tuple[str, ...] = ()
    """Patterns, as in .gitignore, for the files that installing and testing leave in the source tree."""
    programs: tuple[str, ...] = ()
    """The programs that must be on the host for the local sandbox, which uses no image."""
    optional_packages: tuple[str, ...] = ()
    """Packages that CI names, perhaps for another distribution. Those that Debian has are installed."""
    services: tuple[Service, ...] = ()
    start_commands: tuple[str, ...] = ()
    """The commands that the settings give to start further services."""
    prepare: tuple[str, ...] = ()
    """Commands that prepare the running services in the agent's sandbox. The grader has them in `rebuild`."""
    env: Mapping[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()

    def overridden_by(self, settings: ProjectSettings) -> "Recipe":
        """Applies the user's settings, except `test`: each language applies that, since it knows the test runners."""
        return replace(
            self,
            image=settings.image or self.image,
            packages=(*self.packages, *settings.packages),
            setup=self.setup if settings.setup is None else settings.setup,
            rebuild=(*build_steps(settings.setup or ()), *self.rebuild),
            start_commands=settings.services,
            env=settings.env,
        )

    def following(self, job: CiJob, settings: ProjectSettings) -> "Recipe":
        """Adds what a CI job and `extra_setup` do for the tests. The settings' own `setup` and `env` come first."""
        steps = job.setup if settings.setup is None else ()
        prepare = tuple(map(_in_subshell, job.prepare))
        # CI's machine has tools that a sandbox lacks, so the gates decide whether a step that fails was needed.
        optional = (f"{_in_subshell(step)} || echo {shlex.quote(f'{STEP_FAILED} {step}')}" for step in steps)
        return replace(
            self,
            optional_packages=(*self.optional_packages, *job.packages),
            setup=(*self.setup, *optional, *settings.extra_setup),
            rebuild=(*self.rebuild, *map(_in_subshell, steps), *build_steps(settings.extra_setup), *prepare),
            services=job.services,
            prepare=prepare,
            env={**job.env, **self.env},
        )


def _in_subshell(command: str) -> str:
    return f"(\n{command}\n)" if re.search("[\n#]", command) else f"( {command} )"


class Language(Protocol):
    """Detects the projects of one programming language, and makes their recipes."""

    name: str
    manifests: tuple[str, ...]
    """The names of the files that mark a folder as a project in this language."""
    has_workspaces: bool
    """Whether a project also installs and tests the projects of the same language that are nested in it."""

    def recognises(self, snapshot: Snapshot) -> bool: ...

    def detect(self, base: Snapshot, merged: Snapshot, settings: ProjectSettings, job: CiJob) -> Recipe:
        """Returns the recipe that the project's files and a CI job's test commands imply, without the network."""

    def freeze(self, recipe: Recipe, base: Snapshot, merged: Snapshot, cache: Path, run_uv: UvRunner) -> Recipe:
        """Pins every dependency in the recipe to an exact version. Only `run_uv` may run a package's code."""

    def shipped(self, snapshot: Snapshot) -> set[str]:
        """Returns the top-level files and folders that the project publishes, or an empty set if that is unclear."""
