"""Splits shell text into simple commands. It accepts any text, such as a trace or a script that was cut off."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

MAX_DEPTH = 4
# An unclosed quote may run to the end of the text. Otherwise each escaped quote in it would start another slow search.
_QUOTED = r"""\$'(?:[^'\\]|\\.?)*+'?|'[^']*+'|"(?:[^"\\]|\\.?)*+"?"""
_TOKEN = re.compile(
    rf"""(?P<comment>\#[^\n]*)|\\\n|(?P<redirect>\d?(?:<<<|<<-?|&?>>?[&|]?|<))|(?P<end>[\n;|&()`])"""
    rf"""|(?P<word>(?:{_QUOTED}|\\.|\$\([^()]{{0,200}}\)|[^\s;|&()<>`])++)""",
    re.DOTALL,
)
_SUBSTITUTION = re.compile(r"\\.|\$\(([^()]*)\)|`([^`]*)`")
_HEREDOC = re.compile(r"""(?<!<)<<-?\s*(["'\\]?)([A-Za-z_][\w-]*)""")
_PREFIX = re.compile(
    r"\++|[!{]|if|then|elif|else|do|while|until|sudo|env|time|timeout|nohup|nice|exec|xargs|\d+\w?|-.*"
)
_ASSIGNMENT = re.compile(r"(?s)\w+=.*")
_SHELL = re.compile(r"(ba|z|da)?sh")
_INTERPRETER = re.compile(r"python[\d.]*|node|ruby|perl|code:")


@dataclass
class Command:
    """Holds one simple shell command: a program with its arguments and redirections."""

    text: str = ""
    """The command as it was typed."""
    words: list[str] = field(default_factory=list)
    """The program's name and its arguments, without quotes."""
    redirects: list[str] = field(default_factory=list)
    """The files that the command reads with `<` or writes with `>`."""
    code: str = ""
    """The source code that the command passes to an interpreter such as Python."""

    @property
    def program(self) -> str:
        return self.words[0].rpartition("/")[2] if self.words else ""


def commands_in(script: str, depth: int = 0) -> Iterator[Command]:
    """Yields a script's commands, including those in `bash -c` and `$(...)`, but not comments or heredocs of data."""
    if depth > MAX_DEPTH:
        return
    script, heredocs = _without_heredocs(script)
    for line, body in heredocs:
        for reader in _simple_commands(line, depth):
            if not all(word.startswith("-") for word in reader.words[1:]) and reader.words[1] != "-":
                continue  # it runs a file, and the heredoc is that file's data
            if _SHELL.fullmatch(reader.program):
                yield from commands_in(body, depth + 1)
            elif _INTERPRETER.fullmatch(reader.program):
                yield Command(reader.text, reader.words, code=body)
    for command in _simple_commands(script, depth):
        flag = next((n for n, word in enumerate(command.words) if re.fullmatch(r"-\w?[ce]|code:", word)), None)
        given = " ".join(command.words[flag + 1 :]) if flag is not None else ""
        if given and _SHELL.fullmatch(command.program) and command.words[flag or 0].endswith("c"):
            yield from commands_in(given, depth + 1)
            command.words = []
        elif given and _INTERPRETER.fullmatch(command.program):
            command.code = given
        yield command


def _without_heredocs(script: str) -> tuple[str, list[tuple[str, str]]]:
    """Returns the script without its heredocs, and each heredoc as its opening line and its body."""
    lines, kept, heredocs = script.split("\n"), [], []
    last_seen = {line.strip(" \t\r)\"'"): number for number, line in enumerate(lines)}
    numbered = enumerate(lines)
    for number, line in numbered:
        kept.append(line)
        # With neither quotes nor a closing line, `<<` is a shift, as in `1 << bits`.
        if (opening := _HEREDOC.search(line)) and (opening[1] or last_seen.get(opening[2], 0) > number):
            body = []
            for _, inner in numbered:
                if inner.strip(" \t\r)\"'") == opening[2]:
                    kept.append(inner.replace(opening[2], ""))
                    break
                body.append(inner)
            heredocs.append((line, "\n".join(body)))
    return "\n".join(kept), heredocs


def _simple_commands(script: str, depth: int) -> Iterator[Command]:
    command, start, redirect = Command(), 0, ""
    for token in _TOKEN.finditer(f"{script}\n\n"):
        if token["end"]:
            command.text = script[start : token.start()].strip()
            if command.words or command.redirects:
                yield command
            command, start, redirect = Command(), token.end(), ""
        elif word := token["word"]:
            expanded = re.sub(_QUOTED, lambda quoted: quoted[0] * quoted[0].startswith('"'), word, flags=re.DOTALL)
            for inner in _SUBSTITUTION.finditer(expanded):
                yield from commands_in(inner[1] or inner[2] or "", depth + 1)
            word = re.sub(_QUOTED, lambda quoted: _unquoted(quoted[0]), word, flags=re.DOTALL)
            if redirect:
                command.redirects += [] if "<<" in redirect else [word]
            elif command.words or not (_PREFIX.fullmatch(word) or _ASSIGNMENT.fullmatch(word)):
                command.words.append(word)
            redirect = ""
        elif token["redirect"]:
            redirect = token["redirect"]


def _unquoted(quoted: str) -> str:
    inside = quoted.removeprefix("$")[1:-1]
    return inside if quoted.startswith("'") else re.sub(r"""\\(["'])""", r"\1", inside)
