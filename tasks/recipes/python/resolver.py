"""Asks uv for exact versions."""

import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, time
from pathlib import Path

from ownbench.schemas.errors import UnbuildableError
from ownbench.tasks.recipes.python.interpreter import CATCHING_UP, RELEASED
from ownbench.tasks.recipes.python.lines import without_credentials
from ownbench.tasks.recipes.python.running_uv import PINS, run_without_builds
from ownbench.tasks.recipes.recipe import UvRunner
from ownbench.tasks.registries import redact

NO_SOLUTION = 1
UNRESOLVED = "has dependencies that cannot be resolved"
# From this day on, every common build backend makes editable installs, and runs on the Python that ownbench runs on.
TOOLS_DAY = datetime(2023, 11, 1, tzinfo=UTC)
# To learn what an old source archive needs, uv builds it on that Python, with these.
BUILDERS = frozenset({"setuptools", "wheel"})
# pytest finds its plugins through these, which break on a Python that came out after them.
PLUGIN_FINDERS = ("pluggy", "importlib-metadata")


class UnresolvableError(UnbuildableError):
    def __init__(self, said: str) -> None:
        super().__init__(
            UNRESOLVED,
            "Check that the package index answers, or give the project's `setup` commands in ownbench.toml. "
            f"uv said: {' '.join(redact(said).split())[:600]}",
        )


class NoSolutionError(UnresolvableError):
    """The index answered, but what it has will not do."""


@dataclass(frozen=True)
class Resolver:
    python: str
    settings: str
    """The text of a uv.toml."""
    left_out: tuple[str, ...]
    """The repository's own projects. A test tool may depend on one, whose released copy could hold the fix."""
    cache: Path
    run_with_builds: UvRunner

    def resolve(self, requirements: Iterable[str], preferred: Mapping[str, str], until: datetime | None) -> list[str]:
        return self._compile(requirements, preferred, ["--universal", *self._cutoff(until, spared=BUILDERS)])

    def newest(self, name: str, until: datetime) -> list[str]:
        """One package's pin on a day, or nothing if it had no release or its index gives no dates."""
        try:
            return self._compile([name], {}, ["--no-deps", *self._cutoff(until, spared=BUILDERS - {name})])
        except NoSolutionError:
            return []

    def have_wheels(self, pins: Iterable[str]) -> bool:
        """For Debian on x86-64, wherever ownbench runs, so that the task is the same."""
        try:
            self._compile(pins, {}, ["--no-deps", "--only-binary=:all:", "--python-platform=x86_64-manylinux_2_36"])
        except NoSolutionError:
            return False
        return True

    def _compile(self, requirements: Iterable[str], preferred: Mapping[str, str], options: list[str]) -> list[str]:
        options = [*options, "--no-header", "--no-annotate", "--quiet", "--color=never"]
        options += ["--python-version", self.python]
        options += [f"--no-emit-package={name}" for name in self.left_out]
        with tempfile.TemporaryDirectory() as scratch:
            # uv prefers the versions that its output file already holds.
            pins = "\n".join(f"{name}=={version}" for name, version in preferred.items())
            for name, text in {
                "wanted.in": "\n".join(requirements),
                PINS: pins,
                "uv.toml": self.settings,
            }.items():
                Path(scratch, name).write_text(text, encoding="utf-8")
            arguments = ["pip", "compile", "wanted.in", "--output-file", PINS, *options]
            result = run_without_builds(arguments, Path(scratch), self.cache)
            result = result or self.run_with_builds(arguments, Path(scratch))
            if result.returncode:
                raise (NoSolutionError if result.returncode == NO_SOLUTION else UnresolvableError)(result.stderr)
            return without_credentials(Path(scratch, PINS).read_text(encoding="utf-8")).splitlines()

    def _cutoff(self, until: datetime | None, spared: Iterable[str]) -> list[str]:
        if until is None:
            return []
        days = dict.fromkeys(spared, TOOLS_DAY)
        if (released := RELEASED.get(self.python)) and until.date() < released:
            days |= dict.fromkeys(PLUGIN_FINDERS, datetime.combine(released + CATCHING_UP, time(), UTC))
        later = [f"--exclude-newer-package={tool}={day.isoformat()}" for tool, day in days.items() if until < day]
        return [f"--exclude-newer={until.isoformat()}", *later]
