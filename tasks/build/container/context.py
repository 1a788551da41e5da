"""Chooses the files that a project's Dockerfile copies, and writes them as an archive for the task's build.

An archive keeps links and modes, which a task's folder does not. It holds no more than is copied, so that commits which
differ in other files share the image.
"""

import copy
import posixpath
import re
import tarfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from docker.utils.build import Pattern
from docker.utils.fnmatch import fnmatchcase


@dataclass(frozen=True)
class Source:
    """A path or a pattern that an instruction copies from the context, with the mode that `--chmod` gives it."""

    written: str
    mode: int | None = None

    @property
    def may_be_absent(self) -> bool:
        return bool(re.search(r"[*?\[$]", self.written)) or self._pattern == "**"

    @property
    def _pattern(self) -> str:
        # The value of a variable is known only in the build, so it may stand for any path.
        return posixpath.normpath(f"/{re.sub(r'[^/]*\$.*', '', self.written)}").lstrip("/") or "**"

    def covers(self, path: str, *, is_link: bool) -> bool:
        return _matches(path, self._pattern) or (is_link and self._pattern.startswith(f"{path}/"))


@dataclass(frozen=True)
class Context:
    """The files of one folder of the base commit, without those that `.dockerignore` names."""

    tree: Path
    members: Mapping[str, tarfile.TarInfo]

    @classmethod
    def of(cls, tree: Path, folder: str, ignore_file: str) -> "Context":
        """Lists a folder in the task's archive of the base commit. `ignore_file` is the text of `.dockerignore`."""
        patterns = [Pattern(line.strip()) for line in ignore_file.splitlines() if not line.startswith("#")]
        prefix = "" if folder == "." else f"{folder}/"
        with tarfile.open(tree, encoding="utf-8") as archive:
            inside = {member.name.removeprefix(prefix): member for member in archive if member.name.startswith(prefix)}
        return cls(tree, {path: member for path, member in inside.items() if not _is_ignored(path, patterns)})

    def files_for(self, source: Source) -> list[str]:
        return [path for path, member in self.members.items() if source.covers(path, is_link=member.issym())]

    def write(self, sources: Iterable[Source], destination: Path) -> None:
        modes: dict[str, int | None] = {}
        for source in sources:
            modes |= {path: source.mode or modes.get(path) for path in self.files_for(source)}
        if any(self.members[path].issym() for path in modes):  # a link may lead to any other file
            modes = dict.fromkeys(self.members) | modes
        destination.parent.mkdir(parents=True, exist_ok=True)
        with (
            tarfile.open(self.tree, encoding="utf-8") as tree,
            tarfile.open(destination, "w", format=tarfile.GNU_FORMAT, encoding="utf-8") as archive,
        ):
            for path in sorted(modes):
                member = copy.copy(original := self.members[path])
                member.name, member.mode = path, modes[path] or member.mode
                archive.addfile(member, tree.extractfile(original) if member.isfile() else None)


def _is_ignored(path: str, patterns: Sequence[Pattern]) -> bool:
    last = next((it for it in reversed(patterns) if it.dirs and _matches(path, it.cleaned_pattern)), None)
    return last is not None and not last.exclusion


def _matches(path: str, pattern: str) -> bool:
    """Returns whether a pattern names a file, or a folder that holds it."""
    with suppress(re.error):
        names = (path, *map(str, PurePosixPath(path).parents[:-1]))
        return any(name == pattern or fnmatchcase(name, pattern) for name in names)
    return False
