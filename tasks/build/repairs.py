"""Finds the Debian packages that a failed install asks for, and remembers a repository's repairs."""

import re
import tomllib
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from pydantic import Field, JsonValue, ValidationError

from ownbench.schemas.records import Frozen
from ownbench.warehouse.store import write_atomically
from ownbench.warehouse.workspace import Workspace

_KNOWN = tomllib.loads((files(__package__) / "missing_packages.toml").read_text(encoding="utf-8"))
# The ways in which compilers, linkers, pkg-config, shells and Python say that something is missing.
_MISSING = {
    "headers": r"([\w./+-]+\.h)(?:pp)?'?(?:: No such file| file not found)",
    "libraries": (
        r"\blib([\w+.-]+?)\.so[\d.]*: cannot open shared|cannot find -l([\w+.-]+)|[Pp]ackage '?([\w+.-]+)'? "
        r"(?:was )?not found|No package '([\w+.-]+)' found|system library `([\w+.-]+)` required"
    ),
    "programs": (
        r"""([\w+.-]+): (?:command )?not found|No such file or directory: '([\w+.-]+)'|([\w+.-]+)["'`]? """
        r"""(?:executable not found|failed: No such file)|"([\w+.-]+)": executable file not found|spawn (\S+) ENOENT"""
        r"|linker `(\w+)` not found|[Cc]ould not (?:find|run) `?([\w+.-]+)"
    ),
}
_MAX_LINE = 1000


def packages_missing_in(log: str) -> list[str]:
    """Returns the Debian packages that hold the well-known headers, libraries and programs which a log misses."""
    text = "\n".join(line[:_MAX_LINE] for line in log.splitlines() if re.search(r"(?i)no|fail|unable|requ", line))
    needed = [packages for phrase, packages in _KNOWN["phrases"].items() if phrase in log]
    for kind, pattern in _MISSING.items():
        names = {name for found in re.finditer(rf"(?<![\w+.-])(?:{pattern})", text) for name in found.groups() if name}
        needed += [_KNOWN[kind][name] for name in names & _KNOWN[kind].keys()]
    return sorted({package for packages in needed for package in packages.split()})


class Repairs(Frozen):
    """The repairs that a repository's recipes have needed."""

    packages: tuple[str, ...] = ()
    by_the_author: dict[str, dict[str, dict[str, JsonValue]]] = Field(default_factory=dict)
    """The author's latest repair that worked, by the digest of the settings that it overrides."""


@dataclass(frozen=True)
class RepairCache:
    """Keeps one repository's repairs in the workspace's cache, so that each is learned once."""

    workspace: Workspace
    repo: str

    @property
    def path(self) -> Path:
        return self.workspace.cache / "repairs" / f"{self.repo}.json"

    def read(self) -> Repairs:
        try:
            return Repairs.model_validate_json(self.path.read_bytes())
        except (FileNotFoundError, ValidationError):
            return Repairs()

    def add(self, learned: Repairs) -> None:
        with self.workspace.lock("repairs"):
            known = self.read()
            packages = tuple(sorted({*known.packages, *learned.packages}))
            merged = Repairs(packages=packages, by_the_author=known.by_the_author | learned.by_the_author)
            write_atomically(self.path, merged.model_dump_json())
