"""Measures whether an instruction's problem statement says enough for the size of the change."""

import re

NO_TITLE = "Make the change described here"
WANTED_HEADING = "The change that is wanted"
INTERFACE_HEADING = "What the tests rely on"
DEPENDENCIES_HEADING = "New dependencies"
CHANGELOG_LEAD = "The changelog will describe the change like this:"
FOOTER_START = "Make this change in the repository"

# Each pair is a size of the reference in lines, and the content words needed up to that size.
WORDS_FOR_LINES = ((10, 4), (30, 5), (100, 8))
WORDS_FOR_MORE = 12

_ADDED_BY_OWNBENCH = re.compile(
    rf"^## (?:{INTERFACE_HEADING}|{DEPENDENCIES_HEADING})$.*?(?=^#|^---$|\Z)|^(?:---\n\n)?{FOOTER_START}.*?(?=^$|\Z)",
    re.MULTILINE | re.DOTALL,
)
# Words that any change could be described with.
_GENERIC_WORD = re.compile(
    r"""a|an|the|and|or|but|of|in|on|at|to|for|from|by|with|as|into|so|that|this|these|it|its|is|are|was|be|been|has
    |have|we|i|you|do|does|will|can|should|now|also|some|more|several|various|few|other|here|described|wanted|please|new|minor
    |small|better|proper(ly)?|correct(ly)?|(fix|add|support|implement|handl|updat|improv|chang|mak|us|address|tweak
    |refactor|rework|clean|resolv|allow|work)(e|es|s|ed|ing|ments?)?|feat|chore|bugs?|issues?|problems?|regressions?
    |tests?|docs?|code|things?|stuff|features?|version|major|wip|up""",
    re.VERBOSE,
)
# Chinese and Japanese put no spaces between words, which are about two characters long.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]{1,2}|\w+(?:(?:\.|::)\w+)*")


def statement_of(instruction: str) -> str:
    """Returns an instruction without the sections and the footer that ownbench adds."""
    return _ADDED_BY_OWNBENCH.sub("", instruction)


def content_words(statement: str) -> set[str]:
    """Returns the distinct words of a statement, without generic ones such as "fix", "bug" and "the"."""
    words = (word.lower() for word in _WORD.findall(statement.replace(CHANGELOG_LEAD, "")))
    return {word.removesuffix("s") for word in words if not _GENERIC_WORD.fullmatch(word)}


def words_needed(reference_lines: int) -> int:
    return next((words for lines, words in WORDS_FOR_LINES if reference_lines <= lines), WORDS_FOR_MORE)
