"""Defines the tools of the author and the reviewer. Each tool's name and docstring are sent to the model."""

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


class WriteTest(Tool):
    """Sets the whole content of one file of the hidden tests."""

    path: str = Field(max_length=200, pattern=r"^[^\x00-\x1f]+$", description="From the repository's root.")
    content: str | None = Field(max_length=200_000, description="Null puts the file back as it is before the change.")


class Run(Tool):
    """Runs a bash command in a fresh sandbox, at the repository's root, with the hidden tests as they stand.

    It has no network, and nothing that it does is kept.
    """

    command: str = Field(max_length=20_000)
    with_reference: bool = Field(description="Whether the reference solution is applied first.")


class Submit(Tool):
    """Builds the task, with the hidden tests as they stand, and takes it through the gates and the probes."""

    statement: str = Field(min_length=1, max_length=12_000, description="The issue in Markdown, from its `# title`.")
    summary: str = Field(max_length=2000, description="What you changed and why, in a sentence or two for a person.")
    keep_hunks: list[int] | None = Field(
        default=None, description="The numbers of the reference's hunks to keep. By default all are kept."
    )
    ignored_tests: list[str] | None = Field(
        default=None, description="The ids of tests that no solution should be held to."
    )


class Stop(Tool):
    """Ends your work, when you can do no better."""

    reason: str = Field(max_length=2000)


def browse(base: Snapshot, request: Read | Search) -> str:
    """Carries out a `Read` or a `Search` on the base commit. It runs no code, so it is safe with any sandbox."""
    if isinstance(request, Search):
        try:
            return data("\n".join(base.files_matching(request.pattern)[:MAX_LINES]), MAX_CHARACTERS)
        except GitCommandError as error:
            raise ToolRefusedError("git cannot search for that pattern.") from error
    lines = _lines(base, posixpath.normpath(request.path))
    shown = lines[request.first_line - 1 :][:MAX_LINES]
    return f"{len(shown)} of {len(lines)} lines:\n" + data("\n".join(shown), MAX_CHARACTERS)


def listing(base: Snapshot, folder: str) -> list[str]:
    """Lists the names in a folder of the base commit, with a `/` after each subfolder."""
    prefix = "" if folder == "." else f"{folder}/"
    inside = (path.removeprefix(prefix).partition("/") for path in base.files if path.startswith(prefix))
    return sorted({name + slash for name, slash, _ in inside})


def _lines(base: Snapshot, path: str) -> list[str]:
    if path in base.files:
        return base.text(path).splitlines()
    if names := listing(base, path):
        return names
    raise ToolRefusedError("the repository has no such file or folder before the change.")
