"""Splits a command's arguments into options and operands."""

from dataclasses import dataclass

from ownbench.tasks.recipes.ci.trace import Words


@dataclass(frozen=True)
class Options:
    """A command's options, each with its value or an empty text, and its operands."""

    pairs: list[tuple[str, str]]
    operands: list[str]

    def all(self, names: str) -> list[str]:
        return [value for name, value in self.pairs if name in names.split()]

    def last(self, names: str, default: str = "") -> str:
        return [default, *self.all(names)][-1]

    def has(self, names: str) -> bool:
        return bool(self.all(names))


def parse_options(words: Words, valued: str = "", *, anywhere: bool = False) -> Options:
    """Reads options up to the first operand, or `anywhere`. `valued` names the options that take a value."""
    takes_value = set(valued.split())
    pairs: list[tuple[str, str]] = []
    operands: list[str] = []
    rest = iter(words)
    for word in rest:
        if word == "--":
            operands += rest
        elif not word.startswith("-") or word == "-":
            operands += [word] if anywhere else [word, *rest]
        elif word in takes_value:
            pairs.append((word, next(rest, "")))
        elif word[:2] in takes_value:
            pairs.append((word[:2], word[2:].removeprefix("=")))
        elif word[1:].isalpha() and f"-{word[-1]}" in takes_value:  # as in `-dp 5432:5432`
            pairs += [*((f"-{letter}", "") for letter in word[1:-1]), (f"-{word[-1]}", next(rest, ""))]
        else:
            name, _, value = word.partition("=")
            pairs.append((name, value))
    return Options(pairs, operands)


def program_of(words: Words) -> str:
    """Returns the bare name of a command's program, such as `pytest` for `.venv/bin/pytest`."""
    return words[0].rpartition("/")[2] if words else ""
