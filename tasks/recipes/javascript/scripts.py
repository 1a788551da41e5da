"""Expands the scripts of a package.json into plain commands, inlining the other scripts that they call."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import islice

type ShellCommand = tuple[str, ...]
"""The words of one shell command, with their quotes."""

MAX_COMMANDS = 200
_TOKEN = re.compile(
    r"""&&|\|\||[;|&\n()]|(?:\$\([^()]*\)|`[^`]*`|'[^']*'|"(?:\\.|[^"\\])*"|\\.|[<>]&|[^\s;|&()'"\\])+|\S""", re.DOTALL
)
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_CALLS_ONE = ("npm", "pnpm", "yarn")
_CALLS_MANY = ("run-s", "run-p", "npm-run-all", "npm-run-all2")
_OTHER_PACKAGES = re.compile(r"-r|--recursive|-ws?|--workspaces?(=.*)?|--filter(=.*)?|-F|--prefix(=.*)?|-C|--cwd")
_CHECKERS = re.compile(
    r"(es|ts|style|ox|markdown|lockfile-|ls-|pub)lint(-cli2?)?|js(hint|cs)|(semi|ts-)?standard|xo|prettier|biome|dprint"
    r"|tsd|tstyche|attw|flow|knip|cspell|depcheck|size-limit|codecov|coveralls|snazzy|vue-tsc|svelte-check"
)


def commands_of(scripts: Mapping[str, str], name: str, callers: tuple[str, ...] = ()) -> list[ShellCommand]:
    """Returns the commands that `npm run NAME` runs, including its `pre` script."""
    return list(islice(_expand(scripts, name, callers), MAX_COMMANDS))


def unquoted(word: str) -> str:
    try:
        return "".join(shlex.split(word))
    except ValueError:
        return word


def program_of(word: str) -> str:
    """Returns a program's bare name, such as `jest` for `node_modules/jest/bin/jest.js`."""
    return re.sub(r"\.[cm]?js$", "", unquoted(word).rpartition("/")[2])


def split_variables(command: ShellCommand) -> tuple[ShellCommand, ShellCommand]:
    """Splits a command into its leading variable assignments and its remaining words."""
    words = tuple(word for word in command if word != "cross-env")
    count = next((at for at, word in enumerate(words) if not _ASSIGNMENT.match(word)), len(words))
    return words[:count], words[count:]


def only_checks(command: ShellCommand) -> bool:
    """Returns whether a command only checks the code, as a linter does, and produces nothing that tests need."""
    _, words = split_variables(command)
    return not words or bool(_CHECKERS.fullmatch(program_of(words[0]))) or "--noemit" in map(str.lower, words)


def _expand(scripts: Mapping[str, str], name: str, callers: tuple[str, ...]) -> Iterator[ShellCommand]:
    for part in (f"pre{name}", name):
        for command in () if part in callers else _split(scripts.get(part, "")):
            variables, words = split_variables(_without_launcher(command, scripts))
            called, arguments = _scripts_called(words, scripts)
            if not called:
                yield (*variables, *words)
            for inner in called:
                is_check = re.match(r"(test:)?(lint|format|prettier|type-?check)\b", inner)
                steps = [] if is_check else commands_of(scripts, inner, (*callers, part))
                for number, step in enumerate(steps, start=1):
                    yield (*variables, *step, *(arguments if number == len(steps) else ()))


def _split(script: str) -> Iterator[ShellCommand]:
    """Splits a script into commands. It drops those after `||` or `|`, which only handle a failure or the output."""
    words: list[str] = []
    joiner = ";"
    for token in (*_TOKEN.findall(script), ";"):
        if token not in ("&&", "||", ";", "|", "&", "\n", "(", ")"):
            words.append(token)
            continue
        if words and joiner not in ("||", "|") and not {"'", '"', "\\"} & set(words):
            yield tuple(words)
        words, joiner = [], token


def _without_launcher(command: ShellCommand, scripts: Mapping[str, str]) -> ShellCommand:
    """Turns `npx jest` and the like into `jest`, which is on the PATH already and then needs no network."""
    variables, words = split_variables(command)
    if words[:1] == ("npx",) or (words[:1] and words[0] in _CALLS_ONE and words[1:2] == ("exec",)):
        words = words[1 if words[0] == "npx" else 2 :]
        words = words[next((at for at, word in enumerate(words) if not word.startswith("-")), len(words)) :]
    elif words[:1] in (("yarn",), ("pnpm",)) and words[1:2] and words[1] not in scripts:
        words = words[1:] if re.fullmatch(r"jest|vitest|mocha|node|tsx|tsc|nyc|c8", words[1]) else words
    return (*variables, *words)


def _scripts_called(words: ShellCommand, scripts: Mapping[str, str]) -> tuple[Sequence[str], ShellCommand]:
    """Returns the package's scripts that a command runs, and the arguments that it passes to them."""
    if words and words[0] in _CALLS_MANY:
        globs = [unquoted(word) for word in words[1:] if not word.startswith("-")]
        return [name for glob in globs for name in scripts if fnmatchcase(name, glob)], ()
    if not words or (words[0] not in _CALLS_ONE and words[:2] != ("node", "--run")):
        return (), ()
    own = words[: words.index("--")] if "--" in words else words
    at = next((at for at, word in enumerate(own) if at and not re.match(r"-|run(-script)?$", word)), 0)
    name = {"t": "test"}.get(own[at], unquoted(own[at]))
    options = own if words[0] == "npm" else own[:at]
    if not at or name not in scripts or any(_OTHER_PACKAGES.fullmatch(word) for word in options):
        return (), ()
    return (name,), words[len(own) + 1 :] if words[0] == "npm" else tuple(w for w in words[at + 1 :] if w != "--")
