"""Reads a patch as whole files before and after it, so that rules can skip comments and installed packages."""

import posixpath
import re
import tarfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ownbench.tasks.code.syntax import Source
from ownbench.tasks.repo.patches import FilePatch, file_patches

MAX_LINE_BYTES = 2000
_INSTALLED = re.compile(
    r"(^|/)((site|dist)-packages|node_modules|bower_components|_?vendor(ed)?|third[_-]?party|pkg/mod|registry/src"
    r"|\.(tox|nox|eggs|yarn|pnpm-store))/"
)
_MARKS_AN_ENVIRONMENT = re.compile(r"(.+)/(pyvenv\.cfg|conda-meta/history|[^/]+\.dist-info/RECORD)")


class BaseTree:
    """Reads the repository as it was before the agent started. With no archive, it is empty."""

    def __init__(self, archive: tarfile.TarFile | None = None) -> None:
        self._archive = archive

    @cached_property
    def _members(self) -> dict[str, tarfile.TarInfo]:
        return {posixpath.normpath(member.name): member for member in self._archive or ()}

    def has(self, path: str) -> bool:
        """Tells whether the path is a file or a folder in the repository."""
        return path in self._members or any(name.startswith(f"{path}/") for name in self._members)

    def read(self, path: str) -> bytes | None:
        member = self._members.get(path)
        file = self._archive.extractfile(member) if self._archive and member and member.isfile() else None
        return file.read() if file else None


@contextmanager
def base_tree(tar_file: Path) -> Iterator[BaseTree]:
    """Opens a task's archive of the repository, or yields an empty tree if the task has none."""
    with ExitStack() as stack:
        archive = None
        with suppress(FileNotFoundError, tarfile.ReadError):
            archive = stack.enter_context(tarfile.open(tar_file))
        yield BaseTree(archive)


class Version:
    """Searches the text of a file as it is either before or after a patch."""

    def __init__(self, path: str, content: bytes) -> None:
        self.content = b"\n".join(line[:MAX_LINE_BYTES] for line in content.splitlines()) + b"\n"
        self._source = Source(path, self.content)

    @cached_property
    def code(self) -> bytes:
        """Returns the content with spaces in place of comments, docstrings and inline tests."""
        if self._source.grammar is None:
            return re.sub(rb"(?m)(?<!\S)#.*", lambda comment: b" " * len(comment[0]), self.content)
        code = bytearray(self.content)
        for node in self._source.nodes("comment", "test_only"):
            code[node.start_byte : node.end_byte] = re.sub(rb".", b" ", self.content[node.start_byte : node.end_byte])
        return bytes(code)

    @cached_property
    def _rough_code(self) -> bytes:
        return re.sub(rb"(#|//).*|(?s:\"{3}.{0,2000}?\"{3}|'{3}.{0,2000}?'{3}|/\*.{0,2000}?\*/)", b" ", self.content)

    @cached_property
    def _strings(self) -> bytearray:
        return self._source.mask("text")

    def find(self, pattern: str, *, in_strings: bool = False) -> list[re.Match[bytes]]:
        """Returns the matches outside comments. Those that start inside a string count only with `in_strings`."""
        compiled = re.compile(pattern.encode(), re.MULTILINE)
        # Parsing is slow, so first check cheaply whether the pattern could match, with or without likely comments.
        if not (compiled.search(self.content) or compiled.search(self._rough_code)):
            return []
        return [match for match in compiled.finditer(self.code) if in_strings or not self._strings[match.start()]]

    def has(self, pattern: str) -> bool:
        """Tells whether the pattern matches outside comments."""
        return re.search(pattern.encode(), self.code, re.MULTILINE) is not None

    def line_at(self, offset: int) -> str:
        start = self.content.rfind(b"\n", 0, offset) + 1
        return self.content[start : self.content.find(b"\n", offset)].strip().decode(errors="replace")


@dataclass(frozen=True)
class PatchedFile:
    """Gives a changed file before and after a patch. If the base tree lacks it, only the patch's lines are known."""

    path: str
    patch: FilePatch
    base: BaseTree

    @property
    def is_new(self) -> bool:
        return b"\nnew file mode" in self.patch.header

    @cached_property
    def _original(self) -> bytes | None:
        return None if self.is_new else self.base.read(self.path)

    @cached_property
    def before(self) -> Version:
        return Version(self.path, self._original or self._shown(b"-"))

    @cached_property
    def after(self) -> Version:
        return Version(self.path, self.patch.applied_to(self._original) if self._original else self._shown(b"+"))

    def _shown(self, sign: bytes) -> bytes:
        lines = (line for hunk in self.patch.hunks for line in hunk.split(b"\n"))
        return b"\n".join(line[1:] for line in lines if line.startswith((sign, b" ")))


def patched_files(patch: bytes, base: BaseTree) -> list[PatchedFile]:
    """Returns the text files that a patch changes, except new virtual environments and vendored packages."""
    files = [PatchedFile(path, file, base) for file in file_patches(patch) if (path := file.path or _old_path(file))]
    marked = {marker[1] for file in files if (marker := _MARKS_AN_ENVIRONMENT.fullmatch(file.path))}
    environments = tuple(f"{folder}/" for folder in marked if not base.has(folder))
    return [
        file
        for file in files
        if not (file.is_new and (_INSTALLED.search(file.path) or file.path.startswith(environments)))
    ]


def _old_path(file: FilePatch) -> str | None:
    return FilePatch(re.sub(rb'(?m)^--- ("?)a/', rb"+++ \1b/", file.header), ()).path
