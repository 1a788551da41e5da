"""Parses a command that calls a JavaScript test runner, so that it can be rerun on chosen files with a report."""

import re
from dataclasses import dataclass

from ownbench.tasks.recipes.javascript.scripts import ShellCommand, program_of, split_variables, unquoted


@dataclass(frozen=True)
class JsTestRunner:
    """A JavaScript test runner, with regular expressions for the kinds of option that it takes."""

    name: str
    title: str
    programs: tuple[str, ...]
    with_values: str
    """Matches the options whose next word is their value, and not a test file."""
    unwanted: str
    """Matches the options to drop: they watch, stop early, rewrite snapshots, skip tests or only affect output."""
    with_lists: str = "(?!)"


NODE = JsTestRunner(
    "node",
    "node:test",
    ("node", "tsx"),
    with_values=r"-[rC]|--(require|import|(experimental-)?loader|conditions|env-file.*|tsconfig|disable-warning"
    r"|test-(reporter.*|concurrency|timeout|(name|skip)-pattern|shard|coverage-.+|global-setup|isolation))",
    unwanted=r"--(watch|test(-(reporter.*|concurrency|shard|coverage-.+|update-snapshots|isolation))?"
    r"|experimental-test-(coverage|isolation))",
)
JEST = JsTestRunner(
    "jest",
    "Jest",
    ("jest",),
    with_values=r"-[ctw]|--(config|env|rootDir|preset|max(Workers|Concurrency)|outputFile|shard|seed|changedSince"
    r"|test(Environment(Options)?|NamePattern|Timeout|Runner|Sequencer|ResultsProcessor)|workerIdleMemoryLimit"
    r"|coverage(Directory|Provider|Threshold)|collectCoverageFrom|cacheDirectory|global(s|Setup|Teardown)|transform)",
    with_lists=r"--(projects|(select|ignore)Projects|roots|reporters|coverageReporters|setupFiles(AfterEnv)?"
    r"|test(Match|Regex|Path(Ignore)?Patterns?))",
    unwanted=r"-[bou]|--(watch(All)?|bail|(no-)?coverage.*|collectCoverage.*|json|outputFile|reporters|updateSnapshot"
    r"|onlyChanged|changedSince|shard|ci|forceExit|passWithNoTests)",
)
VITEST = JsTestRunner(
    "vitest",
    "Vitest",
    ("vitest",),
    with_values=r"-[crt]|--(config|root|dir|project|workspace|environment|mode|pool|reporter|outputFile.*|bail|shard"
    r"|exclude|retry|(test|hook|teardown)Timeout|testNamePattern|(min|max)(Workers|Concurrency)|coverage\.(?!enabled).+"
    r"|typecheck\.(tsconfig|checker)|browser\.(name|provider))",
    unwanted=r"-[uw]|--((no-)?watch|run|ui|bail|(no-)?coverage.*|reporter|outputFile.*|update|changed|shard)",
)
MOCHA = JsTestRunner(
    "mocha",
    "Mocha",
    ("mocha", "_mocha", "ts-mocha"),
    with_values=r"-[fgjnOpRrstu]|--(require|import|loader|config|package|opts|file|ignore|exclude|extension|f?grep|ui"
    r"|globals?|jobs|node-option|reporter(-options?)?|retries|slow|timeouts?|compilers|project|watch-(files|ignore))",
    unwanted=r"-[bjORw]|--(watch.*|bail|parallel|jobs|reporter(-options?)?|(no-)?exit)",
)
RUNNERS = (VITEST, JEST, MOCHA, NODE)
_WRAP_JEST = ("react-scripts", "craco", "react-app-rewired")
_COVERAGE_TOOLS = ("nyc", "c8", "istanbul")


@dataclass(frozen=True)
class RunnerInvocation:
    """A call of a test runner, split into the command and the test locations."""

    runner: JsTestRunner
    launch: ShellCommand
    """The environment variables, the program and its options."""
    places: ShellCommand = ()
    """The files, folders and globs that the script passes to the runner."""


def parse_invocation(command: ShellCommand, *, nyc_loads_code: bool) -> RunnerInvocation | None:
    variables, words = split_variables(command)
    found = _runner_in(words)
    if found is None:
        return None
    runner, end = found
    program, arguments = words[:end], words[end:]
    tool = next((at for at, word in enumerate(program) if program_of(word) in _COVERAGE_TOOLS), None)
    if tool is not None and not (program_of(program[tool]) == "nyc" and (nyc_loads_code or "--require" in program)):
        start = next((at for at, word in enumerate(program) if at > tool and word == "node"), end - 1)
        program = (*program[:tool], *program[start:])
    if runner is VITEST and arguments[:1] in (("run",), ("watch",), ("dev",)):
        arguments = arguments[1:]
    options, places = _split_arguments(runner, arguments)
    if runner is VITEST:
        options = ("run", *options)
    return RunnerInvocation(runner, (*variables, *program, *options), places)


def _runner_in(words: ShellCommand) -> tuple[JsTestRunner, int] | None:
    """Returns the test runner that a command calls, and the index at which its arguments start."""
    programs = [program_of(word) for word in words]
    if programs and programs[0] in ("echo", "rm", "rimraf", "mkdir", "cp", "npm", "pnpm", "yarn", "turbo", "nx"):
        return None
    for at, program in enumerate(programs):
        if program in _WRAP_JEST and words[at + 1 : at + 2] == ("test",):
            return JEST, at + 2
        runner = next((runner for runner in RUNNERS if program in runner.programs), None)
        # `node scripts/jest.js` is the project's own wrapper, and `--reporter=x/mocha` is no call at all.
        is_installed = "/" not in words[at] or "node_modules/" in words[at]
        if runner and runner is not NODE and is_installed and not words[at].startswith("-"):
            return (runner, at + 1) if words[at + 1 : at + 2] not in (("bench",), ("typecheck",)) else None
    start = next((at for at, program in enumerate(programs) if program in NODE.programs), None)
    return (NODE, start + 1) if start is not None and "--test" in words[start:] else None


def _split_arguments(runner: JsTestRunner, arguments: ShellCommand) -> tuple[ShellCommand, ShellCommand]:
    options: list[str] = []
    places: list[str] = []
    rest = [word for word in arguments if word != "--"]
    while rest:
        word = rest.pop(0)
        if redirection := re.fullmatch(r"\d?[<>]+(.*)", word):
            del rest[: not redirection[1]]
        elif word.startswith("-"):
            name, has_value, _ = unquoted(word).partition("=")
            values = [rest.pop(0) for _ in range(0 if has_value else _count_values(runner, name, rest))]
            options += [] if re.fullmatch(runner.unwanted, name) else [word, *values]
        else:
            places.append(word)
    return tuple(options), tuple(places)


def _count_values(runner: JsTestRunner, option: str, following: list[str]) -> int:
    free = next((at for at, word in enumerate(following) if word.startswith("-")), len(following))
    name = re.sub(r"(?<=\w)-(\w)", lambda found: found[1].upper(), option) if runner in (JEST, VITEST) else option
    if re.fullmatch(runner.with_lists, name):
        return free
    takes_one = re.fullmatch(runner.with_values, name) or (free and re.fullmatch(r"\d+|true|false", following[0]))
    return min(free, 1) if takes_one else 0
