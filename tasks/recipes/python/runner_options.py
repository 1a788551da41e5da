"""Picks, from the test commands of a CI job, the options that configure a Python test runner.

An option that selects tests is never taken, since the whole suite guards every task.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from ownbench.schemas.ci import Runner, RunnerCommand
from ownbench.tasks.repo.snapshot import Snapshot

_WITH_A_VALUE = {
    Runner.PYTEST: r"-[cpoW]|--(config-file|override-ini|pythonwarnings|ds|dc|import-mode|asyncio-mode)",
    Runner.DJANGO: r"--(settings|configuration|testrunner|pythonpath|pattern)",
}
_SWITCHES = {Runner.PYTEST: r"--(no-?)?migrations|--doctest-modules", Runner.DJANGO: r"--debug-mode"}
_SELECTS = re.compile(r"(testpaths|addopts|norecursedirs|python_\w+|junit_\w+)=|.*\b(xdist|cov|timeout)")


def options_for(runner: Runner, commands: Sequence[RunnerCommand], project: Snapshot) -> list[str]:
    """Returns the configuring options of the job's first call of this runner, each as a single word."""
    arguments = next((command.arguments for command in commands if command.runner is runner), ())
    return list(_configuring(runner, arguments, project))


def _configuring(runner: Runner, arguments: Sequence[str], project: Snapshot) -> Iterator[str]:
    names_paths = any(project.holds(word.partition("::")[0]) for word in arguments)
    for word, following in zip_longest(arguments, arguments[1:], fillvalue=""):
        name, _, attached = word.partition("=") if word.startswith("--") else (word[:2], "", word[2:])
        value = attached or following
        if re.fullmatch(_WITH_A_VALUE[runner], name) and value and not _SELECTS.match(value):
            if name not in ("-c", "--config-file") or value in project.files:
                yield f"{name}={value}" if name.startswith("--") else name + value
        elif re.fullmatch(_SWITCHES[runner], word):
            # Without CI's paths, doctests would be collected from every script in the repository.
            if word != "--doctest-modules" or not names_paths:
                yield word
        elif runner is Runner.PYTEST and _is_own_switch(word, project):
            yield word


def _is_own_switch(word: str, project: Snapshot) -> bool:
    """Says whether a word is a switch for more tests that the project defines, such as --runslow."""
    return bool(re.fullmatch(r"--(run|with|enable|include)[\w-]*", word)) and any(
        path.endswith("conftest.py") for path in project.files_matching(f"[\"']{word}[\"']")
    )
