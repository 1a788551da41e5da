"""Follows Python's task runners: tox, and the scripts that PDM, Poe, Hatch and taskipy keep in pyproject.toml."""

import re
import shlex
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any

from ownbench.schemas.errors import UnbuildableError
from ownbench.tasks.recipes.ci.documents import Table, items, table, text, texts
from ownbench.tasks.recipes.ci.files import READ_COST, Files
from ownbench.tasks.recipes.ci.limits import Budget
from ownbench.tasks.recipes.ci.options import parse_options
from ownbench.tasks.recipes.ci.shell import run_script, split_words
from ownbench.tasks.recipes.ci.trace import Shell, Words
from ownbench.tasks.recipes.ci.values import ASSIGNMENT, ROOT, UNKNOWN, bounded, is_known, is_within
from ownbench.tasks.recipes.python.manifests import Manifests, table_in
from ownbench.tasks.recipes.python.tox import Tox

MAX_ENVIRONMENTS = 8
_TOX_OPTIONS = "-e -c --conf -f -m -x --override --installpkg --workdir --root --result-json --discover --hashseed"
_ONLY_PYTHON = re.compile(r"py(py)?[\d.]*|[\d.]+")


@dataclass(frozen=True)
class _Environment(Tox):
    """The settings of one named tox environment, or with no name those of the simplest one."""

    name: str = ""
    budget: Budget | None = None

    @cached_property
    def _chosen(self) -> set[str]:
        return set(self.name.split("-")) if self.name else {"py", "test", "tests"}

    def lines(self, *spellings: str) -> list[str]:
        names = [self.name] if self.name else ["tests", "test"]
        for name in names:
            for key in spellings:
                if found := self._own(name, key):
                    return found
        base = table_in(self._toml, "env_run_base")
        found = next((_toml_lines(base[key]) for key in spellings if key in base), [])
        return found or next(filter(None, (self._lines("testenv", key, depth=3) for key in spellings)), [])

    def _own(self, name: str, key: str) -> list[str]:
        # A section such as `[testenv:py{311,312}-db]` serves several names.
        patterns = {re.sub(r"\\\{[^{}]*\\\}", "[^-]*", re.escape(it), count=3): it for it in self._sections}
        sections = [it for pattern, it in patterns.items() if re.fullmatch(pattern, f"testenv:{name}")]
        in_toml = _toml_lines(table_in(self._toml, "env", name).get(key))
        return in_toml or [line for section in sections[:1] for line in self._lines(section, key, depth=3)]

    def reference(self, section: str, key: str) -> str:
        return " ".join(self._lines(section, key, depth=1))

    def _lines(self, section: str, key: str, depth: int) -> list[str]:
        if self.budget:
            source = self._sections.get(section, {}).get(key, "")
            self.budget.spend(1 + len(source) // 20 + 100 * len(re.findall(r"\d-\d+[,}]|\}-?\{", source)))
        return super()._lines(section, key, depth)


def follow_tox(words: Words, shell: Shell) -> bool:
    own, posargs = (words[: words.index("--")], words[words.index("--") + 1 :]) if "--" in words else (words, ())
    options = parse_options(own[1:], _TOX_OPTIONS, anywhere=True)
    if options.has("--notest --version -l -a") or {"list", "config", "devenv"} & set(options.operands):
        return True
    place = shell.path(options.last("-c --conf", "."))
    folder = place if place in shell.trace.files.folders else place.rpartition("/")[0]
    if not is_within(folder):
        return False
    listed = ",".join(options.all("-e")) or "-".join(options.all("-f")) or shell.env.get("TOXENV", "")
    count = len(shell.trace.events)
    for name in listed.split(",")[:MAX_ENVIRONMENTS]:
        name = "" if not is_known(name) or _ONLY_PYTHON.fullmatch(name) or name == "ALL" else name[:100]
        environment = _Environment(_manifests(shell.trace.files, folder), name=name, budget=shell.trace.files.budget)
        try:
            _run_environment(environment, posargs, shell.called(name or "tox", cwd=folder))
        except UnbuildableError:
            shell.trace.skip("tox", "its configuration is malformed", may_hide_tests=True)
    return len(shell.trace.events) > count


def _substitution(environment: _Environment, posargs: Words, shell: Shell, folder: str, match: re.Match[str]) -> str:
    """Returns the value of one of tox's substitutions, such as `{posargs:tests}`."""
    kind, _, rest = match[1].partition(":")
    name, has_default, default = rest.partition(":")
    if kind == "posargs":
        return shlex.join(posargs) or rest
    if kind == "env":
        return shell.env.get(name, default if has_default else "")
    if reference := re.fullmatch(r"\[(.+)\](\w+)", match[1]):
        return environment.reference(reference[1], reference[2])
    known = {"toxinidir": folder, "toxroot": folder, "envpython": "python", "/": "/", "": ":"}
    return known.get(kind.replace("_", ""), UNKNOWN)


def _run_environment(environment: _Environment, posargs: Words, shell: Shell) -> None:
    substitute = partial(_substitution, environment, posargs, shell, shell.cwd)

    def expand(line: str) -> str:
        for _ in range(4):  # substitutions nest, and the innermost go first
            line = bounded(re.sub(r"\{([^{}]*)\}", substitute, bounded(line)))
        return line

    for line in environment.lines("setenv", "set_env"):
        if match := ASSIGNMENT.fullmatch("=".join(map(str.strip, line.split("=", 1)))):
            shell.env[match[1]] = expand(match[2])
    for line in environment.lines("changedir", "change_dir")[:1]:
        shell.cwd = shell.path(expand(line))
    for line in [*environment.lines("commands_pre"), *environment.lines("commands")]:
        shell.child(may_fail=line.startswith("-")).run(split_words(expand(line.lstrip("-! "))))


def _toml_lines(value: object) -> list[str]:
    def word(part: object) -> str:
        if table(part).get("replace") == "posargs":
            return f"{{posargs:{' '.join(texts(table(part).get('default')))}}}"
        return shlex.quote(part) if isinstance(part, str) and "{" not in part else text(part) or UNKNOWN

    if isinstance(value, dict):
        return [f"{name}={setting}" for name, setting in value.items() if isinstance(setting, str)]
    return [" ".join(map(word, line)) if isinstance(line, list) else text(line) for line in items(value)]


@dataclass(frozen=True)
class _CachedManifests(Manifests):
    """Parses each file once, since every entry of a matrix asks again."""

    @cached_property
    def _parsed(self) -> dict[object, Any]:
        return {}

    def toml(self, path: str) -> Table:
        if path not in self._parsed:
            self._parsed[path] = super().toml(path)
        return table(self._parsed[path])

    def ini(self, path: str, text: str | None = None) -> Any:
        if (path, text) not in self._parsed:
            self._parsed[path, text] = super().ini(path, text)
        return self._parsed[path, text]


@lru_cache(maxsize=4)
def _manifests(files: Files, folder: str) -> Manifests:
    files.budget.spend(4 * READ_COST)
    return _CachedManifests(files.top.inside(folder.removeprefix(ROOT).lstrip("/") or "."))


def follow_script(tool: str, words: Words, shell: Shell) -> bool:
    """Follows the script in pyproject.toml that the first word names. Returns False if the tool has no such script."""
    if not words or not is_within(shell.cwd) or not shell.first_file("pyproject.toml"):
        return False
    try:
        tools = _manifests(shell.trace.files, shell.cwd).table("tool")
    except UnbuildableError:
        return False
    prefix, _, name = words[0].rpartition(":") if tool == "hatch" else ("", "", words[0])
    hatch = table_in(tools, "hatch", "envs", prefix.partition(".")[0] or "default")
    scripts = {
        "hatch": table(hatch.get("scripts")),
        "pdm": table_in(tools, "pdm", "scripts"),
        "poe": table_in(tools, "poe", "tasks"),
        "task": table_in(tools, "taskipy", "tasks"),
    }[tool]
    if name not in scripts or name in shell.callers[1:]:
        return False
    script = scripts[name]
    env = table(hatch.get("env-vars")) if tool == "hatch" else table(table(script).get("env"))
    inner = shell.called(name, {key: value for key, value in env.items() if isinstance(value, str)})
    for line in _script_lines(script):
        given = shlex.join(words[1:])
        line, count = re.subn(r"\{args(?::([^{}]*))?\}", lambda match, given=given: given or match[1] or "", line)  # type: ignore[misc]
        line = line if count else f"{line.rstrip()} {given}"
        if not follow_script(tool, [prefix + ":" * bool(prefix) + line.strip().partition(" ")[0]], inner):
            run_script(line, inner.child())
    return True


def _script_lines(script: object) -> list[str]:
    if isinstance(script, list):
        return [line for part in script for line in _script_lines(part)]
    if isinstance(script, dict):
        if isinstance(command := script.get("cmd"), list):
            return [shlex.join(texts(command))]
        return _script_lines([script.get(key) for key in ("cmd", "shell", "ref", "composite", "sequence")])
    return texts(script)
