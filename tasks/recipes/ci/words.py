"""Expands the words of a shell command: quotes, variables and command substitutions."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from tree_sitter import Node

from ownbench.tasks.recipes.ci.interpolation import with_default
from ownbench.tasks.recipes.ci.trace import Shell
from ownbench.tasks.recipes.ci.values import UNKNOWN, Glob, bounded, is_known, unknown_like

_EXPANSIONS = ("simple_expansion", "expansion", "command_substitution", "arithmetic_expansion")
_PARAMETER = re.compile(r"\$\{?(\w+|[@*])(?:\[[@*0]\])?(:?[-=?+]|##?|%%?|\}$|$)")
_ALL_OF = re.compile(r'"\$(@|\{@(:?-[^}]*)?\}|\{\w+\[@\]\})"')
_FROM_THE_MACHINE = re.compile(r"(GITHUB|RUNNER|CI)_\w+|USER|UID|HOSTNAME|RANDOM|OSTYPE|TMPDIR|GOPATH")


def source_of(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


@dataclass(frozen=True)
class Expander:
    """Expands words in one shell. `capture` returns the output of a command substitution."""

    shell: Shell
    capture: Callable[[Node, Shell], str]

    def words(self, nodes: Iterable[Node]) -> list[str]:
        return [word for node in nodes for word in self._fields(node)]

    def text(self, node: Node | None) -> str:
        """Expands a word without splitting it, as in an assignment."""
        if node is None:
            return ""
        self.shell.spend()
        source = source_of(node)
        match node.type:
            case "raw_string":
                return bounded(source[1:-1])
            case "string":
                return self.quoted(node).strip(" ")[1:-1] if source.endswith('"') else UNKNOWN
            case "concatenation" | "command_name":
                return bounded("".join(map(self.text, node.children)))
            case "array":
                return bounded(" ".join(self.words(node.named_children)))
            case "simple_expansion" | "expansion":
                return self._parameter(node)
            case "command_substitution":
                return self.capture(node, self.shell)
        return UNKNOWN if node.children or node.type == "ansi_c_string" else bounded(re.sub(r"\\(.)", r"\1", source))

    def quoted(self, node: Node) -> str:
        """Expands a text in double quotes, or the body of a here-document."""
        source, parts, done = node.text or b"", [], 0
        for child in node.children:
            if child.type in _EXPANSIONS:
                # The grammar counts the spaces before an expansion as part of it.
                start = child.end_byte - len((child.text or b"").lstrip()) - node.start_byte
                parts += [_unescaped(source[done:start]), self.text(child)]
                done = child.end_byte - node.start_byte
        whole = "".join([*parts, _unescaped(source[done:])])
        return whole if bounded(whole) == whole else f'"{unknown_like(whole)}"'

    def _fields(self, node: Node) -> Iterator[str]:
        if node.type == "command_name":
            node = node.children[0]
        if _ALL_OF.fullmatch(source_of(node)):
            given = self.shell.arguments[1:] if "[" not in source_of(node) else ()
            self.shell.spend(len(given))
            yield from given or self.text(node).split()
            return
        pieces = node.children if node.type == "concatenation" else [node]
        kind = Glob if any(piece.type == "word" and "*" in source_of(piece) for piece in pieces) else str
        field: str | None = None
        for piece in pieces:
            value = self.text(piece)
            first, *others = re.split(r"\s+", value) if piece.type in _EXPANSIONS else [value]
            self.shell.spend(len(others))
            field = (field or "") + first if first or piece.type not in _EXPANSIONS else field
            for other in others:
                yield from () if field is None else [kind(bounded(field))]
                field = other or None
        yield from () if field is None else [kind(bounded(field))]

    def _parameter(self, node: Node) -> str:
        source = source_of(node).strip()
        if source == "$#":
            return str(len(self.shell.arguments) - 1)
        if not (match := _PARAMETER.match(source)):
            return unknown_like(*(self.shell.get(name) or "" for name in re.findall(r"\w+", source)[:2]))
        name, operator = match.groups()
        value = self._lookup(name)
        if operator.startswith(("#", "%")):
            return _trimmed(self.shell.undefined if value is None else value, operator, source[match.end() : -1])
        after = [child for child in node.children[2:-1] if child.is_named]
        value = with_default(value, operator, lambda: bounded("".join(map(self.text, after))))
        if operator.endswith("=") and value is not None:
            self.shell.assign(name, value)
        if value is None:
            return UNKNOWN if _FROM_THE_MACHINE.fullmatch(name) else "" if "PATH" in name else self.shell.undefined
        return value

    def _lookup(self, name: str) -> str | None:
        arguments = self.shell.arguments
        if name in ("@", "*"):
            return bounded(" ".join(arguments[1:]))
        if name == "BASH_SOURCE":
            return self.shell.variables.get(name, arguments[0])
        if name.isdecimal():
            return arguments[int(name)] if int(name) < len(arguments) else ""
        return self.shell.get(name)


def _unescaped(text: bytes) -> str:
    return re.sub(r'\\([$`"\\])|\\\n', r"\1", text.decode(errors="replace"))


def _trimmed(value: str, operator: str, pattern: str) -> str:
    """Removes a prefix or a suffix, as `${NAME#pattern}` and `${NAME%pattern}` do."""
    if not is_known(value) or len(value) > 200 or len(pattern) > 50 or re.search(r"""[$"'\\]""", pattern):
        return unknown_like(value)
    cuts = [(value[:at], value[at:]) for at in range(len(value) + 1)]
    cuts = cuts if operator.startswith("#") else [(tail, head) for head, tail in reversed(cuts)]
    left = [kept for removed, kept in cuts if fnmatchcase(removed, pattern)]
    return left[-1 if len(operator) == 2 else 0] if left else value
