"""Finds the entry that a change adds to the changelog."""

import re
import textwrap

from ownbench.tasks.repo.patches import file_patches

MAX_LINES = 40
MAX_LINE_CHARACTERS = 2000

_CHANGELOG = re.compile(
    rb" b/(.*/)?(changes|changelog|history|news|release[-_]?notes)(\.(md|rst|txt))?$"
    rb"| b/(docs?/)?(changes|changelog(\.d)?|news|newsfragments|\.changeset)/[^/]+\.(md|rst)$",
    re.IGNORECASE,
)
# Headings of releases, the targets of links, and a changeset's front matter.
_NOT_AN_ENTRY = re.compile(
    r"\W*$|#+ |\[[^\]]+\]: |\W*(version |v)?\d+\.\d+\S*( .{0,20})?$"
    r"|(unreleased|released [\d-]+)$|.*: (patch|minor|major)$",
    re.IGNORECASE,
)
_ROLE = re.compile(r"(\{(?!issue|pr\b|gh)[a-z:]+\}|:(?!issue|pr\b|pull|gh|ticket)[a-z:]+:)`[~!.]?")


def changelog_entry(reference: bytes) -> str:
    """Returns the changelog text that a patch adds, with each list item unwrapped onto one line."""
    added = []
    for file in file_patches(reference):
        if _CHANGELOG.search(file.first_line):
            old = {line.strip() for line in file.lines(b"-")}
            added += [line.decode(errors="replace").rstrip() for line in file.lines(b"+") if line.strip() not in old]
    lines = [line[:MAX_LINE_CHARACTERS] for line in added if not _NOT_AN_ENTRY.match(line)][:MAX_LINES]
    unwrapped = re.sub(r"\n(?! *([-*+]|\d+\.) ) *", " ", textwrap.dedent("\n".join(lines)))
    return _ROLE.sub("`", re.sub(r"(?m)^( *[-*+]) +", r"\1 ", unwrapped))
