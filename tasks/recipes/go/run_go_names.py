"""Renames the declarations in Go test files whose names clash with names in the solution.

This file is copied into tasks, so it uses only the standard library. Tokens do not always show what a selector or a key
refers to. Such a token is renamed, and gets its name back if the compiler then reports it.

Usage: run_go_names.py
"""

from __future__ import annotations

import json
import os
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Iterator

if __name__ == "__main__":
    __path__ = [str(Path(__file__).parent)]  # `python -I` would not find the files beside this one

from .run_go_source import GoFile, Token

WRAPPERS = "ownbench_wrappers_test.go"
_MARK = re.compile(r"\b[Oo]wnbench_hidden_(?=\w)")
_PREDECLARED = re.compile(
    r"any|append|cap|clear|close|comparable|complex|copy|delete|error|imag|len|make|max|min|new|panic|print(ln)?"
    r"|real|recover|bool|byte|rune|string"
)
_ENTRY_POINT = re.compile(r"(Test|Fuzz|Example)(?![a-z])")
_UNKNOWN = re.compile(
    r"([^/\s]+\.go):(\d+):(\d+): .*?(?:no field or method |unknown field '?|undefined: \w+\.)([Oo]wnbench_\w+)"
)


@dataclass
class Renaming:
    """The pending renames in one test file."""

    file: GoFile
    texts: dict[Token, str] = field(default_factory=dict)
    doubtful: list[Token] = field(default_factory=list)

    def rename(self, token: Token, *, is_doubtful: bool = False) -> None:
        self.texts[token] = marked(token.text)
        self.doubtful += [token] if is_doubtful else []

    def text_before(self, end: int) -> str:
        text = self.file.text[:end]
        for token in sorted((it for it in self.texts if it.start < end), key=lambda it: -it.start):
            text = text[: token.start] + self.texts[token] + text[token.end :]
        return text

    def at(self, line: int, column: int, name: str) -> list[Token]:
        """Returns the token, among those renamed on a guess, that a compiler error points at."""

        def distance(token: Token) -> int:
            return abs(len(os.fsencode(self.text_before(token.start).rpartition("\n")[2])) + 1 - column)

        alike = [it for it in self.doubtful if self.texts.get(it) == name]
        return sorted((it for it in alike if self.file.text.count("\n", 0, it.start) + 1 == line), key=distance)[:1]

    def write(self) -> None:
        content = os.fsencode(self.text_before(len(self.file.text)))
        if content != self.file.path.read_bytes():
            self.file.path.write_bytes(content)


def marked(name: str) -> str:
    return ("Ownbench_hidden_" if name[0].isupper() else "ownbench_hidden_") + name


def output_of(*command: str) -> str:
    return os.fsdecode(subprocess.run(command, capture_output=True).stdout)


def read(path: Path) -> GoFile:
    """Reads a Go file and undoes any earlier renaming, since some of the package's files may have been restored."""
    text = re.sub(r'\bownbench_\w+ /\*added\*/ (?=["`])', "", os.fsdecode(path.read_bytes()))
    return GoFile(path, _MARK.sub("", text) if path.name.endswith("_test.go") else text)


class GoPackage:
    """Finds and renames the names in one package's tests that clash with names in its other code."""

    def __init__(self, facts: dict[str, Any]) -> None:
        self.folder, self.path, self.name = Path(facts["Dir"]), facts["ImportPath"], facts.get("Name")
        self.ignored = {self.folder / name for name in facts.get("IgnoredGoFiles", ())}
        files = [read(path) for path in sorted(self.folder.glob("[!._]*.go")) if path.name != WRAPPERS]
        self.tests = [file for file in files if file.path.name.endswith("_test.go")]
        self.internal = [file for file in self.tests if file.package == self.name]
        product = [it for it in files if it not in self.tests and it.path not in self.ignored]
        paths = sorted({it.path for file in files for it in file.imports if it.path != "C"})
        listing = output_of("go", "list", "-e", "-find", "-f", "{{.ImportPath}} {{.Name}}", "--", *paths)
        self.package_names = dict(line.partition(" ")[::2] for line in listing.splitlines())
        self.declared = {name for file in product for name in file.names}
        self.taken = self.declared | {name for file in product for name in self.imports_of(file)}
        # A test's own `min` would take the place of the built-in one that the solution calls.
        self.taken |= {it.text for file in product for it in file.words if _PREDECLARED.fullmatch(it.text)}
        members = {member for file in product for member in file.members.values()}
        types = self.declared - {name for file in self.internal for name in file.names}
        self.methods = {
            token
            for file in self.internal
            for token, member in file.members.items()
            if member in members and member[0] in types
        }

    def imports_of(self, file: GoFile) -> dict[str, Token]:
        """Maps the name of each import to the token of its alias, or of its path if it has no alias."""
        found = {it.alias or self.package_names.get(it.path, ""): it.first for it in file.imports}
        return {name: token for name, token in found.items() if name not in ("", ".", "_")}

    def names_among(self, files: list[GoFile], user: GoFile) -> set[str]:
        """Returns the names that `files` declare, skipping build-excluded files unless `user` is excluded too."""
        seen = (it for it in files if it.path not in self.ignored or user.path in self.ignored)
        return {name for file in seen for name in file.names}

    def renaming(self, file: GoFile) -> Renaming:
        renaming, shared = Renaming(file), self.names_among(self.internal, file) & self.taken
        aliases = {it.alias or self.name for it in file.imports if it.path == self.path}
        imports = {name: token for name, token in self.imports_of(file).items() if name in self.declared}
        if file in self.internal:
            names = shared | imports.keys()
        else:
            own = self.names_among([it for it in self.tests if it not in self.internal], file)
            names = {name for name in shared | (own & self.declared) if name[0].isupper() and "." in aliases}
        members = {token.text for token in self.methods}
        members |= (shared | names) & {name for test in self.tests for name in test.embedded}
        for word in file.words:
            if word in file.members:
                if word in self.methods:
                    renaming.rename(word)
            elif word.qualifier is not None:
                if word.text in members or (word.qualifier in aliases and word.text in shared):
                    renaming.rename(word, is_doubtful=True)
            elif word.text in names:
                renaming.rename(word, is_doubtful=word.is_before_colon)
        for name in names & imports.keys():
            if imports[name].text != name:
                renaming.texts[imports[name]] = f"{marked(name)} /*added*/ {imports[name].text}"
        return renaming

    def wrappers(self, renamings: list[Renaming]) -> Iterator[str]:
        """Yields a wrapper for each renamed test, which calls it under its old name so that it keeps its id."""
        for renaming in (it for it in renamings if it.file in self.internal and it.file.path not in self.ignored):
            for token, (parameters, body) in renaming.file.functions.items():
                if token not in renaming.texts or not _ENTRY_POINT.match(token.text):
                    continue
                if kind := re.fullmatch(r"\(\s*\w*\s*\*(?:\w+\.)?([TFM])\s*\)", parameters):
                    yield f"func {token.text}(t *testing.{kind[1]}) {{ tested.{marked(token.text)}(t) }}\n"
                elif output := re.search(r"(?is)//\s*(unordered )?output:.*", body):
                    yield f"func {token.text}() {{\n\ttested.{marked(token.text)}()\n\t{output.group()}\n"

    def resolve_clashes(self) -> None:
        renamings = [self.renaming(file) for file in self.tests]
        if wrappers := "".join(self.wrappers(renamings)):
            head = f'package {self.name}_test\n\nimport "testing"\nimport tested "{self.path}"\n\nvar _ testing.T\n\n'
            (self.folder / WRAPPERS).write_bytes(os.fsencode(head + wrappers))
        while True:
            for renaming in renamings:
                renaming.write()
            wrong = self.wrongly_renamed(renamings) if any(it.doubtful for it in renamings) else []
            if not wrong:
                return
            for renaming, token in wrong:
                renaming.texts.pop(token, None)

    def wrongly_renamed(self, renamings: list[Renaming]) -> list[tuple[Renaming, Token]]:
        command = ("go", "test", "-c", "-vet=off", "-gcflags=-e", "-o", os.devnull, ".")
        errors = os.fsdecode(subprocess.run(command, cwd=self.folder, capture_output=True).stderr)
        return [
            (renaming, token)
            for file, line, column, name in _UNKNOWN.findall(errors)
            for renaming in renamings
            if renaming.file.path.name == file
            for token in renaming.at(int(line), int(column), name)
        ]


def main() -> None:
    changed = output_of("git", "diff", "-z", "--name-only", "--no-renames", "--relative", "HEAD", "--", "*.go")
    changed += output_of("git", "ls-files", "-z", "--others", "--", "*.go")
    for folder in sorted({Path(path).parent for path in changed.split("\0") if path}):
        if any(folder.glob("*_test.go")) and not {"testdata", "vendor"} & set(folder.parts):
            facts = json.loads(output_of("go", "list", "-e", "-find", "-json", f"./{folder}") or "{}")
            if "Dir" in facts and "Name" in facts:
                GoPackage(facts).resolve_clashes()


if __name__ == "__main__":
    main()
