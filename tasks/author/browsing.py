"""The tools that read the base commit. They run no code, so every model has them in every sandbox."""

import posixpath

from git import GitCommandError
from pydantic import Field

from ownbench.tasks.author.prompts import data
from ownbench.tasks.llm.tool_loop import Tool, ToolRefusedError
from ownbench.tasks.repo.snapshot import Snapshot

MAX_LINES = 400
MAX_CHARACTERS = 16_000


class Read(Tool):
    """Gives up to 400 lines of a file, or of a folder's listing, as the repository is before the change."""

    path: str = Field(description="From the repository's root, which is `.`")
    first_line: int = Field(default=1, ge=1)


class Search(Tool):
    """Lists the files that match an extended regular expression, as the repository is before the change."""

    pattern: str = Field(min_length=1, max_length=200, pattern=r"^[^\x00]*$")


def browse(base: Snapshot, request: Read | Search) -> str:
    if isinstance(request, Search):
        try:
            return data("\n".join(base.files_matching(request.pattern)[:MAX_LINES]), MAX_CHARACTERS)
        except GitCommandError as error:
            raise ToolRefusedError("git cannot search for that pattern.") from error
    lines = _lines(base, posixpath.normpath(request.path))
    shown = lines[request.first_line - 1 :][:MAX_LINES]
    return f"{len(shown)} of {len(lines)} lines:\n" + data("\n".join(shown), MAX_CHARACTERS)


def listing(base: Snapshot, folder: str) -> list[str]:
    prefix = "" if folder == "." else f"{folder}/"
    inside = (path.removeprefix(prefix).partition("/") for path in base.files if path.startswith(prefix))
    return sorted({name + slash for name, slash, _ in inside})


def _lines(base: Snapshot, path: str) -> list[str]:
    if path in base.files:
        return base.text(path).splitlines()
    if names := listing(base, path):
        return names
    raise ToolRefusedError("the repository has no such file or folder before the change.")
