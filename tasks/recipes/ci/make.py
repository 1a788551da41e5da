"""Follows `make` through a Makefile's variables, conditionals, prerequisites and recipes."""

import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from ownbench.tasks.recipes.ci.options import parse_options
from ownbench.tasks.recipes.ci.shell import output_of, run_script
from ownbench.tasks.recipes.ci.trace import Shell, Words
from ownbench.tasks.recipes.ci.values import ASSIGNMENT, UNKNOWN, bounded, is_known, unknown_like

MAX_DEPTH = 20
_ASSIGNS = re.compile(r"((?:(?:export|override)\s+)*)([\w.-]+)\s*(:{0,3}=|[?+!]=)\s*(.*)")
_FUNCTIONS: dict[str, Callable[[list[str]], str]] = {
    "strip": lambda given: " ".join(given[0].split()),
    "subst": lambda given: given[2].replace(given[0], given[1]) if len(given[2]) * len(given[1]) < 10**5 else UNKNOWN,
    "if": lambda given: given[1] if given[0].strip() else given[2],
    "or": lambda given: next(filter(None, map(str.strip, given)), ""),
    "findstring": lambda given: given[0] if given[0] in given[1] else "",
    "filter": lambda given: " ".join(word for word in given[1].split() if word in given[0].split()),
    "firstword": lambda given: "".join(given[0].split()[:1]),
    "lastword": lambda given: "".join(given[0].split()[-1:]),
    "dir": lambda given: f"{posixpath.dirname(given[0]) or '.'}/",
}


@dataclass
class _Rule:
    prerequisites: list[str] = field(default_factory=list)
    recipe: list[str] = field(default_factory=list)
    assignments: list[re.Match[str]] = field(default_factory=list)


def follow_make(words: Words, shell: Shell) -> bool:
    arguments = [word for word in words[1:] if not word.isdecimal()]  # the count after `-j`
    options = parse_options(arguments, "-C --directory -f --file -I -o -W", anywhere=True)
    for folder in options.all("-C --directory"):
        shell = shell.child(cwd=shell.path(folder))
    path = shell.first_file(*options.all("-f --file") or ("GNUmakefile", "makefile", "Makefile"))
    if path is None or options.has("-n --dry-run"):
        return False
    given = {match[1]: match[2] for word in options.operands if (match := ASSIGNMENT.fullmatch(word))}
    goals = [word for word in options.operands if not ASSIGNMENT.fullmatch(word)]
    makefile = _Makefile(shell.child(given), given)
    makefile.variables |= {"MAKE": "make", "CURDIR": shell.cwd, "MAKEFILE_LIST": path, "MAKECMDGOALS": " ".join(goals)}
    makefile.read(path)
    first = [name for name in makefile.rules if not name.startswith(".") and "%" not in name][:1]
    goals = goals or makefile.expand("$(.DEFAULT_GOAL)").split() or first
    for goal in goals:
        makefile.build(goal, makefile.shell)
    return all(goal in makefile.rules or makefile.pattern_for(goal) for goal in goals)


@dataclass
class _Makefile:
    shell: Shell
    overrides: dict[str, str]
    variables: dict[str, str] = field(default_factory=dict)
    """The unexpanded value of each variable."""
    exported: list[str] = field(default_factory=list)
    rules: dict[str, _Rule] = field(default_factory=dict)
    done: set[str] = field(default_factory=set)
    included: set[str] = field(default_factory=set)

    def read(self, path: str) -> None:
        self.included.add(path)
        current: list[_Rule] = []
        for line in self._active_lines(self.shell.read(path) or ""):
            if line.startswith("\t") and current:
                for rule in current:
                    rule.recipe.append(line[1:].replace("\n\t", "\n"))
            elif line := _without_comment(line):
                current = self._statement(line)

    def build(self, target: str, shell: Shell) -> None:
        pattern = target if target in self.rules else self.pattern_for(target)
        phony = self.rules.get(".PHONY", _Rule()).prerequisites
        is_up_to_date = shell.path(target) in shell.trace.files.entries and target not in phony
        if not pattern or target in self.done or is_up_to_date or len(shell.callers) > MAX_DEPTH:
            return
        self.done.add(target)
        rule, saved = self.rules[pattern], (dict(self.variables), list(self.exported))
        shell.spend(len(self.variables) // 50 + len(rule.prerequisites))
        shell = shell.called(target)
        head, _, tail = pattern.partition("%")
        stem = target.removeprefix(head).removesuffix(tail)
        for assignment in rule.assignments:
            self._assign(assignment)
        for prerequisite in rule.prerequisites:
            self.build(prerequisite.replace("%", stem), shell)
        needed = rule.prerequisites
        self.variables |= {"@": target, "*": stem, "<": "".join(needed[:1]), "^": " ".join(needed)}
        self._run(rule.recipe, shell)
        self.variables, self.exported = saved

    def pattern_for(self, target: str) -> str | None:
        self.shell.spend(len(self.rules) // 50)
        parts = (name.partition("%") for name in self.rules if "%" in name and name != "%")
        return next(("".join(it) for it in parts if target.startswith(it[0]) and target.endswith(it[2])), None)

    def expand(self, text: str, depth: int = 0) -> str:
        if depth > MAX_DEPTH or bounded(text) != text:
            return unknown_like(text)
        parts, at = [], 0
        while 0 <= (start := text.find("$", at)) < len(text) - 1:
            self.shell.spend()
            is_bracketed = text[start + 1] in "({"
            end = _closing(text, start + 1) if is_bracketed else start + 1
            inner = text[start + 2 : end] if is_bracketed else text[end]
            parts += [text[at:start], "$" if text[start + 1] == "$" else self._reference(inner, depth + 1)]
            at = end + 1
        return bounded("".join([*parts, text[at:]]))

    def _run(self, recipe: list[str], shell: Shell) -> None:
        exports_all = "" in self.exported or ".EXPORT_ALL_VARIABLES" in self.rules
        names = [name for name in self.variables if exports_all or name in self.exported or name in shell.env]
        names = [name for name in names if name.isidentifier() and not name.startswith(("MAKE", "CURDIR"))]
        env = {name: self._reference(name, 0) for name in names} if recipe else {}
        lines = [self.expand(line).lstrip() for line in recipe]
        one_shell = shell.child(env) if ".ONESHELL" in self.rules else None
        if one_shell:
            run_script("\n".join(line.lstrip("@+-") for line in lines), one_shell)
        for line in () if one_shell else lines:
            script = line.lstrip("@+- ")
            run_script(script, shell.child(env, may_fail=shell.may_fail or "-" in line.removesuffix(script)))

    def _active_lines(self, text: str) -> Iterator[str]:
        """Yields the logical lines in the branches that conditionals choose. A `define` becomes an assignment."""
        branches: list[list[bool]] = []  # for each open conditional, whether each branch so far was chosen
        lines = iter(re.split(r"(?<!\\)\n", text))
        for line in lines:
            self.shell.spend(1 + len(branches) // 20)
            keyword, rest = ("", "") if line.startswith("\t") else _first_word(_without_comment(line))
            if keyword in ("ifeq", "ifneq", "ifdef", "ifndef"):
                branches.append([self._holds(keyword, rest)])
            elif keyword == "else" and branches:
                branches[-1].append(not any(branches[-1]) and (not rest or self._holds(*_first_word(rest))))
            elif keyword == "endif":
                branches = branches[:-1]
            elif keyword == "define":
                body = iter(lambda: next(lines, "endef").strip(), "endef")
                self.variables[_first_word(rest)[0]] = "\n".join(part.lstrip("@") for part in body)
            elif all(chosen[-1] for chosen in branches):
                yield line

    def _holds(self, keyword: str, condition: str) -> bool:
        if keyword.endswith("def"):
            return bool(self._reference(condition, MAX_DEPTH - 2)) == (keyword == "ifdef")
        sides = _arguments(condition[1:-1]) if condition.startswith("(") else condition.split()
        values = {self.expand(side).strip().strip("\"'") for side in sides}
        return (len(values) == 1) == (keyword == "ifeq")

    def _statement(self, line: str) -> list[_Rule]:
        """Reads a line that is not part of a recipe, and returns the rules whose recipe may follow it."""
        keyword, rest = _first_word(line)
        if assignment := _ASSIGNS.fullmatch(line):
            self._assign(assignment)
        elif keyword in ("include", "-include", "sinclude"):
            for path in map(self.shell.path, self.expand(rest).split()):
                if path not in self.included:
                    self.read(path)
        elif keyword == "export":
            names = self.expand(rest)
            self.exported += names.split() if names and is_known(names) else [""]
        elif ":" in line:
            targets, _, rest = line.partition(":")
            rules = [self.rules.setdefault(name, _Rule()) for name in self.expand(targets).split()]
            for rule in rules:
                self._extend(rule, rest.lstrip(":").strip())
            return rules
        return []

    def _extend(self, rule: _Rule, rest: str) -> None:
        self.shell.spend(1 + len(rest) // 100)
        if assignment := _ASSIGNS.fullmatch(rest):
            rule.assignments.append(assignment)
        else:
            prerequisites, _, recipe = rest.partition(";")
            rule.prerequisites += self.expand(prerequisites).replace("|", " ").split()
            rule.recipe += [recipe] if recipe else []

    def _assign(self, assignment: re.Match[str]) -> None:
        keywords, name, operator, value = assignment.groups()
        old = self.variables.get(name, self.shell.get(name))
        if operator == "+=":
            value = bounded(f"{old or ''} {value}".strip())
        elif operator not in ("=", "?="):
            value = self.expand(f"$(shell {value})" if operator == "!=" else value).replace("$", "$$")
        if operator != "?=" or old is None:
            self.variables[name] = value
        self.exported += [name] if "export" in keywords else []

    def _reference(self, inner: str, depth: int) -> str:
        function, rest = _first_word(inner)
        if not rest:
            name = self.expand(inner, depth)
            if name in self.overrides or name not in self.variables:
                return UNKNOWN if ":" in name or not is_known(name) else self.shell.get(name) or ""
            return self.expand(self.variables[name], depth)
        if function == "shell":
            return output_of(self.expand(rest, depth), self.shell).replace("\n", " ")
        given = [self.expand(argument, depth) for argument in _arguments(rest)]
        if function == "call":
            self.variables |= {str(number): value.replace("$", "$$") for number, value in enumerate(given)}
            return self._reference(given[0].strip(), depth + 1) if depth < MAX_DEPTH else UNKNOWN
        if not all(map(is_known, given)):
            return unknown_like(*given)
        if function in ("abspath", "realpath"):
            return self.shell.path(given[0])
        if function == "wildcard" and "*" not in given[0]:
            return " ".join(word for word in given[0].split() if self.shell.exists(self.shell.path(word)))
        return _FUNCTIONS[function]([*given, "", ""]) if function in _FUNCTIONS else UNKNOWN


def _without_comment(line: str) -> str:
    return " ".join(part.strip() for part in re.split(r"(?<!\\)#", line)[0].split("\\\n")).strip()


def _first_word(text: str) -> tuple[str, str]:
    first, rest, *_ = *text.split(maxsplit=1), "", ""
    return first, rest


def _depths(text: str, start: int) -> Iterator[tuple[int, str, int]]:
    """Yields each bracket and comma, with its place and the number of brackets that are open after it."""
    depth = 0
    for match in re.compile(r"[(){},]").finditer(text, start):
        depth += (match[0] in "({") - (match[0] in ")}")
        yield match.start(), match[0], depth


def _closing(text: str, opening: int) -> int:
    return next((at for at, _, depth in _depths(text, opening) if depth == 0), len(text))


def _arguments(text: str) -> list[str]:
    commas = [at for at, mark, depth in _depths(text, 0) if mark == "," and depth == 0]
    return [text[start + 1 : end] for start, end in zip([-1, *commas], [*commas, len(text)], strict=True)]
