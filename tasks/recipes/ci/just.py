"""Follows `just` through a justfile's variables, parameters, dependencies and recipes."""

import posixpath
import re
import textwrap
from dataclasses import dataclass, field

from ownbench.tasks.recipes.ci.interpolation import read_env_file
from ownbench.tasks.recipes.ci.options import parse_options
from ownbench.tasks.recipes.ci.shell import output_of, run_script
from ownbench.tasks.recipes.ci.trace import Shell, Words
from ownbench.tasks.recipes.ci.values import ASSIGNMENT, ROOT, UNKNOWN, bounded, is_within

MAX_DEPTH = 20
_NAMES = ("justfile", "Justfile", ".justfile")
_STRING = r""""[^"]*"|'[^']*'"""
_TERM = re.compile(rf"{_STRING}|`[^`]*`|[\w-]++(?:\([^()]*\))?|\S")
_VARIABLE = re.compile(r"(export\s+|alias\s+|set\s+)?([\w-]+)\s*(?::=\s*(.*))?")
_HEADER = re.compile(rf"""@?([\w-]++)((?:{_STRING}|[^:"'])*+):(?!=)([^#]*).*""")
_PARAMETER = re.compile(rf"([*+]?)(\$?)([\w-]+)(?:=({_STRING}|[\w-]+|\(.*\)))?")


@dataclass
class _Recipe:
    parameters: str
    dependencies: str
    attributes: str
    body: list[str] = field(default_factory=list)


def follow_just(words: Words, shell: Shell) -> bool:
    options = parse_options(words[1:], "-f --justfile -d --working-directory --shell --color")
    upward = [f"{'../' * levels}{name}" for levels in range(shell.cwd.count("/")) for name in _NAMES]
    path = shell.first_file(*options.all("-f --justfile") or upward)
    if path is None or not is_within(path, ROOT) or options.has("--list -l --fmt --dry-run -n"):
        return False
    folder = shell.path(options.last("-d --working-directory", posixpath.dirname(path)))
    given = {match[1]: match[2] for word in options.operands if (match := ASSIGNMENT.fullmatch(word))}
    justfile = _Justfile(shell.child(cwd=folder), given)
    justfile.read(shell.read(path) or "")
    goals = [word for word in options.operands if word.partition("=")[0] not in given] or list(justfile.recipes)[:1]
    while goals:
        if (name := justfile.aliases.get(goals[0], goals[0])) not in justfile.recipes:
            return False
        goals = justfile.run(name, goals[1:], justfile.shell)
    return True


@dataclass
class _Justfile:
    shell: Shell
    variables: dict[str, str]
    settings: set[str] = field(default_factory=set)
    aliases: dict[str, str] = field(default_factory=dict)
    recipes: dict[str, _Recipe] = field(default_factory=dict)
    done: set[tuple[str, ...]] = field(default_factory=set)

    def read(self, text: str) -> None:
        recipe, attributes = _Recipe("", "", ""), ""
        for line in map(bounded, text.splitlines()):
            self.shell.spend()
            if line.startswith((" ", "\t")):
                recipe.body.append(line)
            elif line.startswith("["):
                attributes += line
            elif variable := _VARIABLE.fullmatch(line.strip()):
                recipe, attributes = _Recipe("", "", ""), ""
                self._define((variable[1] or "").strip(), variable[2], variable[3] or "true")
            elif header := _HEADER.fullmatch(line):
                recipe, attributes = _Recipe(header[2], header[3], attributes), ""
                if re.search("linux|unix", recipe.attributes) or not re.search("windows|macos", recipe.attributes):
                    self.recipes[header[1]] = recipe

    def run(self, name: str, arguments: list[str], shell: Shell) -> list[str]:
        """Follows one recipe, and returns the arguments that it does not take."""
        recipe, rest, shell = self.recipes[name], list(arguments), shell.called(name)
        scope = dict(self.variables)
        for variadic, exported, parameter, default in _PARAMETER.findall(recipe.parameters):
            taken, rest = (rest, []) if variadic else (rest[:1], rest[1:])
            scope[parameter] = " ".join(taken) if taken else self._value(default, scope)
            if exported or "export" in self.settings:
                shell.env[parameter] = scope[parameter]
        shell.arguments = (name, *arguments[: len(arguments) - len(rest)])
        if tuple(shell.arguments) not in self.done and len(shell.callers) < MAX_DEPTH:
            self.done.add(tuple(shell.arguments))
            before, _, after = recipe.dependencies.partition("&&")
            self._run_dependencies(before, scope, shell)
            self._run_body(recipe, scope, shell)
            self._run_dependencies(after, scope, shell)
        return rest

    def _run_dependencies(self, listed: str, scope: dict[str, str], shell: Shell) -> None:
        for call in re.findall(r"\(([^()]+)\)|([\w-]+)", listed):
            name, *terms = _TERM.findall("".join(call)) or [""]
            if name in self.recipes:
                self.run(name, [self._value(term, scope) for term in terms], shell)

    def _run_body(self, recipe: _Recipe, scope: dict[str, str], shell: Shell) -> None:
        body = textwrap.dedent("\n".join(recipe.body))
        body = re.sub(r"\{\{([^{}]*)\}\}", lambda match: self._value(match[1], scope), body)
        if folder := re.search(rf"working-directory[:( ]+({_STRING})", recipe.attributes):
            shell = shell.child(cwd=shell.path(folder[1][1:-1]))
        if not body.startswith("#!"):
            for line in re.split(r"(?<!\\)\n", body):
                run_script(line.lstrip("@-"), shell.child(may_fail=shell.may_fail or "-" in line[:2]))
        elif re.search(r"\b(ba|z)?sh\b", body.partition("\n")[0]):
            run_script(body, shell.child())

    def _define(self, keyword: str, name: str, expression: str) -> None:
        if keyword == "alias":
            self.aliases[name] = expression
        elif keyword != "set":
            value = self.variables.setdefault(name, self._value(expression, self.variables))
            if keyword == "export" or "export" in self.settings:
                self.shell.env[name] = value
        elif expression != "false":
            self.settings.add(name)
            if name == "dotenv-load":
                self.shell.env = read_env_file(self.shell.read(".env") or "", self.shell.env) | self.shell.env
            elif name == "working-directory":
                self.shell.cwd = self.shell.path(self._value(expression, {}))

    def _value(self, expression: str, scope: dict[str, str]) -> str:
        terms = _TERM.findall(expression)
        terms = terms[: terms.index("#")] if "#" in terms else terms
        self.shell.spend(1 + len(terms))
        if not set(terms[1::2]) <= {"+", "/"}:
            return UNKNOWN
        return bounded("".join(self._term(term, scope) for term in terms if term != "+"))

    def _term(self, term: str, scope: dict[str, str]) -> str:
        function, _, inner = term.partition("(")
        if term[0] in "\"'`":
            return output_of(term[1:-1], self.shell) if term[0] == "`" else term[1:-1]
        if function in ("env", "env_var", "env_var_or_default") and inner:
            name, default, *_ = *(self._value(part, scope) for part in inner[:-1].split(",")), UNKNOWN
            return self.shell.env.get(name, default)
        if function in ("justfile_directory", "justfile_dir", "source_directory"):
            return self.shell.cwd
        return {"/": "/", "just_executable()": "just"}.get(term) or scope.get(term, UNKNOWN)
