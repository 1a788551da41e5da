"""Detects which package manager a commit uses: npm, pnpm, Yarn Classic or Yarn Berry."""

import re
from dataclasses import dataclass
from typing import Literal

from ownbench.tasks.recipes.javascript.manifests import JsProject
from ownbench.tasks.recipes.manifests import malformed
from ownbench.tasks.repo.snapshot import MAX_TEXT_BYTES

type InstallerKind = Literal["npm", "pnpm", "yarn", "berry"]

NPM_LOCK = "package-lock.json"
_PROGRAM_OF_LOCK = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "npm-shrinkwrap.json": "npm", NPM_LOCK: "npm"}
# The version to use if the project names none, keyed by the oldest lock file format that this version writes.
_PNPM_OF_FORMAT = {9.0: "9.15.9", 6.0: "8.15.9", 5.4: "7.33.7", 0: "6.35.1"}
_BERRY_OF_FORMAT = {7: "4.9.1", 5: "3.8.7", 0: "2.4.2"}
_CLASSIC_YARN = "1.22.22"


@dataclass(frozen=True)
class Installer:
    """A package manager, with its version and the name of its lock file."""

    kind: InstallerKind
    lock_name: str
    release: str = ""
    """The package manager's version. It is empty for npm, which comes with Node."""

    @property
    def program(self) -> str:
        return "yarn" if self.kind == "berry" else self.kind

    @property
    def package(self) -> str:
        return f"{'@yarnpkg/cli-dist' if self.kind == 'berry' else self.kind}@{self.release}"

    @property
    def major(self) -> str:
        return self.release.partition(".")[0]


def installer_of(project: JsProject) -> Installer:
    """Picks the package manager by lock file. With none it picks npm: only npm can always resolve as of a date."""
    snapshot = project.snapshot
    named = re.match(r"(npm|pnpm|yarn)@(\d+\.\d+\.\d+(?:-[\w.]+)?)", str(project.root.fields.get("packageManager")))
    locks = [name for name in _PROGRAM_OF_LOCK if name in snapshot.files]
    lock = next((name for name in locks if named and _PROGRAM_OF_LOCK[name] == named[1]), locks[0] if locks else None)
    if lock is None:
        return Installer("npm", NPM_LOCK)
    if snapshot.files[lock].size > MAX_TEXT_BYTES:
        raise malformed(snapshot, lock, f"it is over {MAX_TEXT_BYTES >> 20} MB")
    program = _PROGRAM_OF_LOCK[lock]
    if program == "npm":
        return Installer("npm", lock)
    text, release = snapshot.text(lock), named[2] if named and named[1] == program else None
    if program == "pnpm":
        stated = re.search(r"(?m)^lockfileVersion: ['\"]?(\d+(\.\d+)?)", text)
        if stated is None:
            raise malformed(snapshot, lock, "it has no lockfileVersion")
        return Installer("pnpm", lock, release or next(v for f, v in _PNPM_OF_FORMAT.items() if float(stated[1]) >= f))
    if stated := re.search(r"(?m)^__metadata:\s+version: (\d+)", text):
        committed = re.search(r"yarn-(\d+\.\d+\.\d+)\.c?js", snapshot.text(".yarnrc.yml"))
        fitting = next(version for first, version in _BERRY_OF_FORMAT.items() if int(stated[1]) >= first)
        return Installer("berry", lock, release or (committed[1] if committed else fitting))
    return Installer("yarn", lock, _CLASSIC_YARN)
