"""The instruction, from what git knows: the title, the commit messages and the changelog entry."""

import re
import textwrap
from collections.abc import Sequence

from ownbench.schemas.changes import Change
from ownbench.tasks.layout import TaskFolder
from ownbench.tasks.patches import file_patches
from ownbench.tasks.templating import render

MAX_PARAGRAPHS = 20
MAX_PARAGRAPH_CHARACTERS = 2000
MAX_CHANGELOG_LINES = 40

_CHANGELOG = re.compile(
    rb" b/(.*/)?(changes|changelog|history|news|release[-_]?notes)(\.(md|rst|txt))?$"
    rb"| b/(docs?/)?(changes|changelog(\.d)?|news|newsfragments)/[^/]+\.(md|rst)$",
    re.IGNORECASE,
)
_TRAILER = re.compile(
    r"^[ \t]*((signed-off|co-authored|reviewed|acked|tested|reported|assisted|approved)-by|change-id):.*$"
    r"|^See merge request.*$|^-{3,}$",
    re.IGNORECASE | re.MULTILINE,
)
# Numbers and links lead to the merged change, and mean nothing to someone who cannot follow them.
_POINTER = re.compile(
    r"""
    ,? [ \t]* \(?
    (?P<verb> \b(?: fix(?:e[sd]|ing)? | clos(?:e[sd]?|ing) | resolv(?:e[sd]?|ing) | refs? | see ):?[ ]+ )?
    (?: (?: \{(?:issue|pr)\} | :(?:issue|pr|gh): ) `[^`\n]{1,80}`
      | \[[^\]\n]{1,80}\] \( https?://\S{1,200}?/(?:issues|pull|merge_requests|commit)/\w+ \)
      | https?://\S{1,200}?/(?:issues|pull|merge_requests|commit)/\w+ [^\s)]*
      | \b(?:issue|PR):?[ ] \#\d{1,9}\b
      | (?(verb) \#\d{1,9}\b | (?<=\() \#\d{1,9} (?=\)) )  # a bare number may be a colour
    ) \)?
    """,
    re.IGNORECASE | re.VERBOSE,
)


def instruction_for(change: Change, task: TaskFolder, added_dependencies: Sequence[str]) -> str:
    title = _scrub(change.pull.title) or "Make the change described here"
    paragraphs = (
        _scrub(paragraph[:MAX_PARAGRAPH_CHARACTERS])
        for message in change.messages
        for paragraph in re.split(r"\n\s*\n", message.replace("\r\n", "\n"))
    )
    distinct = [text for text in dict.fromkeys(paragraphs) if re.search(r"\w", text) and text != title]
    blocks = [f"# {title}", *distinct[:MAX_PARAGRAPHS]]
    if entry := _changelog_entry(change.reference)[:MAX_CHANGELOG_LINES]:
        blocks += ["The changelog will describe the change like this:", "\n".join(f"> {line}" for line in entry)]
    return compose_instruction("\n\n".join(blocks), change, task, added_dependencies)


def compose_instruction(statement: str, change: Change, task: TaskFolder, added_dependencies: Sequence[str]) -> str:
    """The whole of instruction.md, from a Markdown statement. The task's tree and patches must be written."""
    return render(
        __package__,
        "instruction.md.j2",
        statement=_scrub(statement),
        dependencies=list(dict.fromkeys(added_dependencies)),
        projects=[project.path for project in change.projects],
    )


def _scrub(text: str) -> str:
    return _POINTER.sub(_unmatched_bracket, _TRAILER.sub("", text)).strip()


def _unmatched_bracket(pointer: re.Match[str]) -> str:
    """A bracket that opens or closes more than the pointer stays."""
    balance = pointer[0].count("(") - pointer[0].count(")")
    return " (" if balance > 0 else ")" if balance < 0 else ""


def _changelog_entry(reference: bytes) -> list[str]:
    added = [
        _scrub_line(line.decode(errors="replace")[:MAX_PARAGRAPH_CHARACTERS])
        for file in file_patches(reference)
        if _CHANGELOG.search(file.first_line)
        for line in file.lines(b"+")
    ]
    return textwrap.dedent("\n".join(line for line in added if re.search(r"\w", line))).splitlines()


def _scrub_line(line: str) -> str:
    return _POINTER.sub(_unmatched_bracket, line).rstrip()
