"""Follows `task` through a Taskfile's variables, dependencies and commands. Included Taskfiles are not read."""

import posixpath
import re
import shlex
from dataclasses import dataclass

from ownbench.tasks.recipes.ci.documents import Table, items, load_yaml, table, text, texts
from ownbench.tasks.recipes.ci.interpolation import read_env_file
from ownbench.tasks.recipes.ci.limits import UnreadableError
from ownbench.tasks.recipes.ci.options import parse_options
from ownbench.tasks.recipes.ci.shell import output_of, run_script
from ownbench.tasks.recipes.ci.trace import Shell, Words, quoted
from ownbench.tasks.recipes.ci.values import ASSIGNMENT, ROOT, UNKNOWN, bounded, is_within

MAX_DEPTH = 20
_NAMES = [f"{start}askfile{dist}.{end}" for dist in ("", ".dist") for end in ("yml", "yaml") for start in "Tt"]
_TEMPLATE = re.compile(r"\{\{-?([^{}]*?)-?\}\}")
_VARIABLE = re.compile(r'\.(\w+)(?: *\| *default +"([^"]*)")?')


def follow_taskfile(words: Words, shell: Shell) -> bool:
    """Follows the tasks that a command names. Returns False if no Taskfile has them."""
    end = words.index("--") if "--" in words else len(words)
    options = parse_options(words[1:end], "-d --dir -t --taskfile -o --output -C --concurrency", anywhere=True)
    shell = shell.child(cwd=shell.path(options.last("-d --dir", ".")))
    upward = [f"{'../' * levels}{name}" for levels in range(shell.cwd.count("/")) for name in _NAMES]
    path = shell.first_file(*options.all("-t --taskfile") or upward)
    if path is None or not is_within(path, ROOT) or options.has("-l --list -a --list-all -n --dry --summary"):
        return False
    try:
        document = load_yaml(shell.read(path) or "")
    except UnreadableError as error:
        shell.trace.skip(quoted(path), error, may_hide_tests=True)
        return True
    shell.cwd = posixpath.dirname(path)
    given = {match[1]: match[2] for word in options.operands if (match := ASSIGNMENT.fullmatch(word))}
    special = {"CLI_ARGS": shlex.join(words[end + 1 :]), "ROOT_DIR": shell.cwd, "TASKFILE_DIR": shell.cwd}
    scope = shell.env | special | given
    scope |= _defined(document.get("vars"), scope, shell) | given
    taskfile = _Taskfile(document, shell, _environment(document, scope, shell) | scope)
    goals = [word for word in options.operands if word.partition("=")[0] not in given] or ["default"]
    return all(taskfile.run(goal, {}, shell) for goal in goals)


@dataclass(frozen=True)
class _Taskfile:
    document: Table
    start: Shell
    scope: dict[str, str]

    def run(self, name: str, given: dict[str, str], caller: Shell) -> bool:
        """Follows one task, and returns whether the Taskfile has it."""
        caller.spend(len(tasks := table(self.document.get("tasks"))))
        found = next((it for key, it in tasks.items() if name in (key, *texts(table(it).get("aliases")))), None)
        if found is None or len(caller.callers) >= MAX_DEPTH:
            return found is not None
        task = table(found) or {"cmds": found}
        scope = self.scope | given
        scope |= _defined(task.get("vars"), scope, self.start)
        shell = caller.called(name, cwd=self.start.path(_rendered(text(task.get("dir")), scope) or "."))
        # Unlike most tools, Task lets a variable that is already set win over its own.
        shell.env = _environment(self.document, scope, self.start) | _environment(task, scope, shell) | self.start.env
        calls = [table(dependency) or {"task": dependency} for dependency in items(task.get("deps"))]
        for step in (*calls, *(table(it) or {"cmd": it} for it in items(task.get("cmds") or task.get("cmd")))):
            if _is_for_linux(task) and _is_for_linux(step):
                self._run_step(step, scope, shell, may_fail="true" in (it.get("ignore_error") for it in (task, step)))
        return True

    def _run_step(self, step: Table, scope: dict[str, str], shell: Shell, *, may_fail: bool) -> None:
        shell = shell.child(may_fail=shell.may_fail or may_fail)
        if step.keys() & {"if", "for"}:
            shell = shell.doubting("it depends on a condition or a loop in a Taskfile", id(step))
            scope = scope | {"ITEM": UNKNOWN}
        if name := _rendered(text(step.get("task")), scope):
            if not self.run(name, _defined(step.get("vars"), scope, shell), shell):
                shell.trace.skip(f"the task {quoted(name)}", "it is in another Taskfile", may_hide_tests=True)
        else:
            run_script(_rendered(text(step.get("cmd")), scope), shell)


def _is_for_linux(entry: Table) -> bool:
    platforms = texts(entry.get("platforms"))
    return not platforms or any(re.match("linux|amd64", platform) for platform in platforms)


def _defined(definitions: object, outer: dict[str, str], shell: Shell) -> dict[str, str]:
    """Returns the values of a table of variables. Each may use the outer scope and the earlier ones."""
    shell.spend(1 + len(outer) // 100)
    scope = dict(outer)
    for name, value in table(definitions).items():
        shell.spend()
        if command := text(table(value).get("sh")):
            scope[name] = output_of(_rendered(command, scope), shell)
        else:
            scope[name] = _rendered(value, scope) if isinstance(value, str) else UNKNOWN
    return {name: scope[name] for name in table(definitions)}


def _environment(entry: Table, scope: dict[str, str], shell: Shell) -> dict[str, str]:
    variables: dict[str, str] = {}
    for path in reversed(texts(entry.get("dotenv"))):  # the first file wins
        variables |= read_env_file(shell.read(_rendered(path, scope)) or "", shell.env)
    return variables | _defined(entry.get("env"), scope, shell)


def _rendered(template: str, scope: dict[str, str]) -> str:
    """Fills in a template's variables and their defaults. Any other function gives an unknown value."""

    def value(match: re.Match[str]) -> str:
        variable = _VARIABLE.fullmatch(match[1].strip())
        return scope.get(variable[1]) or variable[2] or "" if variable else UNKNOWN

    return bounded(_TEMPLATE.sub(value, template))
