"""Splits a Dockerfile into its instructions."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from ownbench.schemas.errors import UnbuildableError

_FLAG = re.compile(r"""--([\w-]+)(?:=((?:"[^"]*"|'[^']*'|\S)*))?\s*""")
_QUOTED = r""""(?:\\.|[^"\\])*"|'[^']*'"""
_HEREDOC = re.compile(rf"""(?<!\S)\d*<<(?P<tabs>-?)(?P<quote>["']?)(?P<end>[A-Za-z_][\w.-]*)(?P=quote)|{_QUOTED}""")
_VARIABLE = re.compile(r"\$(?:\$|(\w+)|\{(\w+)(?::?([-+?])((?:\$\{[^{}]*\}|[^{}])*))?\})")


@dataclass(frozen=True)
class Instruction:
    """One instruction of a Dockerfile, with its continuation lines joined."""

    keyword: str
    text: str
    """What follows the keyword and its flags."""
    flags: tuple[tuple[str, str], ...] = ()
    heredocs: str = ""
    """The lines of its here-documents, with those that end them."""

    def __str__(self) -> str:
        return " ".join([self.keyword, *(f"--{name}={value}" for name, value in self.flags), self.text])

    @property
    def json_words(self) -> list[str] | None:
        """Returns the arguments if they are written as a JSON list, which no shell reads."""
        with suppress(ValueError, RecursionError):
            if isinstance(words := json.loads(self.text), list) and all(isinstance(word, str) for word in words):
                return words
        return None

    @property
    def words(self) -> list[str]:
        found = re.findall(rf"(?:{_QUOTED}|\S)+", self.text)
        return self.json_words or [re.sub(_QUOTED, lambda quoted: quoted[0][1:-1], word) for word in found]


def unusable(path: str, problem: str, fix: str = "Correct that") -> UnbuildableError:
    """Returns the error for a file of the project's container. `problem` completes a sentence that names the file."""
    return UnbuildableError(
        "has a container that cannot be built",
        f"At its base commit, {path} {problem}. {fix}, or give the project an `image` in ownbench.toml instead.",
    )


def instructions_in(text: str, path: str) -> Iterator[Instruction]:
    if re.match(r"(?i)(#.*=.*\n)*#\s*escape\s*=\s*`", text):
        raise unusable(path, "is written for Windows", "Name a Dockerfile for Linux")
    lines, joined = iter(text.replace("\r\n", "\n").split("\n")), ""
    for line in lines:
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        if line.rstrip().endswith("\\"):
            joined += line.rstrip()[:-1]
            continue
        instruction, joined, heredocs = parsed(joined + line), "", []
        for opening in _HEREDOC.finditer(instruction.text) if instruction.keyword in ("RUN", "COPY", "ADD") else ():
            while opening["end"]:
                if (inside := next(lines, None)) is None:
                    raise unusable(path, f"does not end the here-document {opening['end']}")
                heredocs.append(inside.lstrip("\t") if opening["tabs"] else inside)
                if heredocs[-1] == opening["end"]:
                    break
        yield Instruction(instruction.keyword, instruction.text, instruction.flags, "\n".join(heredocs))
    if joined.strip():
        yield parsed(joined)


def parsed(line: str) -> Instruction:
    keyword, text = [*line.split(maxsplit=1), "", ""][:2]
    flags = []
    while flag := _FLAG.match(text):
        flags.append((flag[1], flag[2] or "true"))
        text = text[flag.end() :]
    return Instruction(keyword.upper(), text.strip(), tuple(flags))


def expanded(text: str, variables: Mapping[str, str]) -> str:
    """Fills in `$NAME`, `${NAME:-default}` and `${NAME:+other}`, as Docker and Compose do."""

    def value(found: re.Match[str]) -> str:
        given = variables.get(found[1] or found[2], "") if found[0] != "$$" else "$"
        if found[3] == ("+" if given else "-"):
            return expanded(found[4], variables)
        return given

    return _VARIABLE.sub(value, text)


def quoted(value: str) -> str:
    """Quotes a literal value for `ARG` or `ENV`. Neither can hold a line break, so that becomes a space."""
    return '"' + re.sub(r'["$\\]', r"\\\g<0>", re.sub(r"[\r\n]+", " ", value)) + '"'
