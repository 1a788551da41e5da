"""Follows the commands that only change a shell's state, test something or print known text."""

import operator
import posixpath
import re
from collections.abc import Callable
from enum import Enum, auto
from fnmatch import fnmatchcase

from ownbench.tasks.recipes.ci.options import parse_options
from ownbench.tasks.recipes.ci.trace import Shell, Words
from ownbench.tasks.recipes.ci.values import ROOT, SECRET, UNKNOWN, is_known, is_within, unknown_like

_COMPARISONS = {name: getattr(operator, name[1:]) for name in ("-eq", "-ne", "-lt", "-le", "-gt", "-ge")}


class Status(Enum):
    """How a command would end."""

    TRUE = auto()
    FALSE = auto()
    UNKNOWN = auto()
    RAN = auto()
    """An ordinary command. CI passes, so it succeeds, unless it is the condition of an `if`."""

    @classmethod
    def of(cls, holds: bool | None) -> "Status":
        return cls.UNKNOWN if holds is None else cls.TRUE if holds else cls.FALSE

    def negated(self) -> "Status":
        return {Status.TRUE: Status.FALSE, Status.FALSE: Status.TRUE}.get(self, Status.UNKNOWN)


def holds(words: Words, shell: Shell) -> bool | None:
    """Evaluates the arguments of `test`. Returns None if the answer cannot be known."""
    for joiners, decisive in ((("||", "-o"), True), (("&&", "-a"), False)):
        if at := next((at for at, word in enumerate(words) if word in joiners), 0):
            sides = {holds(words[:at], shell), holds(words[at + 1 :], shell)}
            return decisive if decisive in sides else None if None in sides else not decisive
    # The sandbox has no secrets, so a script that checks for one should find it empty.
    match [word.replace(SECRET, "") for word in words]:
        case ["!", *rest]:
            return None if (inner := holds(rest, shell)) is None else not inner
        case known if not all(map(is_known, known)):
            return None
        case ["-f" | "-e" | "-d" | "-x" | "-r" | "-s", word]:
            return shell.exists(shell.path(word)) if is_within(shell.path(word)) else None
        case ["-z", word]:
            return not word
        case ["-n", word] | [word]:
            return bool(word)
        case [left, comparison, right]:
            return _compare(left, comparison, right)
    return None if words else False


def _compare(left: str, comparison: str, right: str) -> bool | None:
    if comparison in ("=", "==", "!="):
        return fnmatchcase(left, right) == (comparison != "!=")
    if comparison in _COMPARISONS and left.isdecimal() and right.isdecimal():
        return bool(_COMPARISONS[comparison](int(left), int(right)))
    return None


def printed_by(words: Words, shell: Shell) -> str | None:
    """Returns what a command prints, or None if it may do more than print."""
    printer = _PRINTERS.get(words[0])
    return printer(words[1:], shell) if printer else None


def _echo(arguments: Words, _: Shell) -> str:
    flags = arguments[0] if arguments and re.fullmatch(r"-[neE]+", arguments[0]) else ""
    text = " ".join(arguments[bool(flags) :])
    return (text.replace("\\n", "\n") if "e" in flags else text) + ("" if "n" in flags else "\n")


def _printf(arguments: Words, _: Shell) -> str:
    template, *values = arguments or [""]
    if not template.count("%") == template.count("%s") == len(values):
        return unknown_like(*arguments)
    return template.replace("\\n", "\n") % tuple(values)


def _input(paths: Words, shell: Shell) -> str:
    paths = paths or ([shell.stdin_file] if shell.stdin_file else [])
    texts = [shell.read(path) for path in paths] or [shell.stdin]
    return "".join(UNKNOWN if text is None else text for text in texts)


def _grep(arguments: Words, shell: Shell) -> str | None:
    if arguments[:2] not in (["-v", "^#"], ["-v", "#"]):
        return None
    return "".join(line for line in _input(arguments[2:], shell).splitlines(True) if not line.startswith("#"))


def _xargs(arguments: Words, shell: Shell) -> str | None:
    return None if parse_options(arguments, "-d").operands else re.sub(r"""["']""", "", _input([], shell))


def _of_operand(function: Callable[[str, Shell], str]) -> Callable[[Words, Shell], str]:
    def printer(arguments: Words, shell: Shell) -> str:
        operand = [UNKNOWN, *parse_options(arguments).operands][-1]
        return f"{function(operand, shell) if is_known(operand) else unknown_like(operand)}\n"

    return printer


_PRINTERS: dict[str, Callable[[Words, Shell], str | None]] = {
    "echo": _echo,
    "printf": _printf,
    "cat": _input,
    "grep": _grep,
    "xargs": _xargs,
    "pwd": lambda _, shell: f"{shell.cwd}\n",
    "uname": lambda arguments, _: "Linux\n" if arguments in ([], ["-s"]) else UNKNOWN,
    "git": lambda arguments, _: f"{ROOT}\n" if arguments == ["rev-parse", "--show-toplevel"] else None,
    "dirname": _of_operand(lambda path, _: posixpath.dirname(path) or "."),
    "basename": _of_operand(lambda path, _: posixpath.basename(path)),
    "realpath": _of_operand(lambda path, shell: shell.path(path)),
    "readlink": _of_operand(lambda path, shell: shell.path(path)),
    "which": _of_operand(lambda name, _: name),
}


def change_state(words: Words, shell: Shell) -> Status | None:
    """Applies a builtin such as `cd` to the shell. Returns None if the command is not one."""
    match words:
        case ["cd" | "pushd" | "popd", *arguments]:
            _change_folder(words[0], arguments, shell)
        case ["set", "--", *arguments]:
            shell.arguments = (shell.arguments[0], *arguments)
        case ["set", flags, *rest] if "a" in flags or "allexport" in rest:
            shell.exports_all = flags.startswith("-")
        case ["shift", *count]:
            shifted = int(count[0]) if count and count[0].isdecimal() else 1
            shell.arguments = (shell.arguments[0], *shell.arguments[1 + shifted :])
        case ["exit" | "return"] | ["exit" | "return", "0"]:
            # Any other exit is a failure, which a passing job does not reach.
            shell.has_ended = True
        case ["test", *arguments] | ["[", *arguments, "]"]:
            return Status.of(holds(arguments, shell))
        case ["true" | ":" | "false", *_]:
            return Status.of(words[0] != "false")
        case _:
            return None
    return Status.TRUE


def _change_folder(program: str, arguments: Words, shell: Shell) -> None:
    before, stack = shell.cwd, shell.variables.get("DIRSTACK", "")
    if program == "popd":
        top, _, shell.variables["DIRSTACK"] = stack.partition("\n")
        shell.cwd = top or before
        return
    target = [*parse_options(arguments).operands, UNKNOWN][0]
    shell.cwd = shell.variables.get("OLDPWD", before) if target == "-" else shell.path(target)
    shell.variables["OLDPWD"] = before
    if program == "pushd":
        shell.variables["DIRSTACK"] = f"{before}\n{stack}"
