"""The kinds of private text that a page can hold."""

from enum import StrEnum


class Kind(StrEnum):
    TITLES = "titles"
    INSTRUCTIONS = "instructions"
    TESTS = "test-names"
    PATHS = "paths"
    CODE = "code"
    TRANSCRIPTS = "transcripts"
    TASKS = "tasks"


MEANINGS = {
    Kind.TITLES: "the titles of pull requests",
    Kind.INSTRUCTIONS: "the tasks' instructions, which hold titles and may quote code",
    Kind.TESTS: "the names of the tests that trials failed, which hold their files' paths",
    Kind.PATHS: "the paths of the files that agents changed",
    Kind.CODE: "the agents' patches and the evidence of hacks, with their paths",
    Kind.TRANSCRIPTS: "transcripts and error messages, which can hold all of the above",
    Kind.TASKS: "a Harbor dataset of the approved tasks: the whole source at each commit, tests and solutions",
}
IN_A_REPORT = frozenset({Kind.TITLES, Kind.TESTS, Kind.PATHS, Kind.CODE})
