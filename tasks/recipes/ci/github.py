"""Follows the jobs of GitHub Actions workflows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from ownbench.schemas.ci import Service
from ownbench.tasks.recipes.ci.actions import follow_action
from ownbench.tasks.recipes.ci.docker import RUN_OPTIONS
from ownbench.tasks.recipes.ci.documents import Table, items, table, text, texts
from ownbench.tasks.recipes.ci.expressions import Partial, as_text, condition, resolve, truth
from ownbench.tasks.recipes.ci.limits import Budget, UnreadableError
from ownbench.tasks.recipes.ci.matrix import MAX_ENTRIES, distinct, github_entries, label
from ownbench.tasks.recipes.ci.options import parse_options
from ownbench.tasks.recipes.ci.services import published_ports
from ownbench.tasks.recipes.ci.shell import run_script, split_words
from ownbench.tasks.recipes.ci.trace import Reading, Shell, quoted, skipped
from ownbench.tasks.recipes.ci.values import ROOT, SECRET, UNKNOWN, absolute, bounded, is_known, name_parts, shown

WORKFLOW = re.compile(r"\.github/workflows/[^/]+\.ya?ml")
MAX_WORKFLOWS = 100
MAX_DEPTH = 4
_EVENTS = ("pull_request", "push", "merge_group", "pull_request_target")
_RELEASES = {"release", "releases", "publish", "pypi"}
_ENV_FILE, _OUTPUT_FILE = "/dev/github-env", "/dev/github-output"
_VARIABLES = {
    "GITHUB_ACTIONS": "true", "GITHUB_ENV": _ENV_FILE, "GITHUB_OUTPUT": _OUTPUT_FILE, "GITHUB_PATH": "/dev/null",
    "GITHUB_STEP_SUMMARY": "/dev/null", "GITHUB_TOKEN": SECRET, "RUNNER_OS": "Linux",
}  # fmt: skip


def read_workflows(reading: Reading) -> None:
    files = reading.files
    paths = [absolute(path) for path in files.top.files if WORKFLOW.fullmatch(path)]
    # The likeliest come first, in case the work allowed runs out.
    paths = sorted(paths, key=lambda path: not name_parts(path) & {"test", "tests", "ci"})[:MAX_WORKFLOWS]
    files.read_together(paths)
    for path in paths:
        with reading.tolerating(quoted(path)):
            workflow = files.document(path)
            if not table(workflow.get("jobs")) and workflow:
                raise UnreadableError("it has no jobs")
            if event := _event(path, workflow):
                github = Partial(event_name=event, workspace=_workspace(workflow), token=SECRET)
                inputs = _defaults(table(table(workflow.get("on")).get(event)))
                _Workflow(reading, workflow, f"{shown(path)}, job ", github, inputs).follow()


def _event(path: str, workflow: Table) -> str | None:
    """Returns the event to follow a workflow for, or None if it is only for releases or for other workflows."""
    triggers = table(workflow.get("on")) or {name: {} for name in texts(workflow.get("on"))}
    push = table(triggers.get("push"))
    is_for_tags = "tags" in push and not {"branches", "branches-ignore"} & push.keys()
    events = [name for name in _EVENTS if name in triggers and not (name == "push" and is_for_tags)]
    names = name_parts(f"{path} {text(workflow.get('name'))}")
    if names & _RELEASES and not names & {"test", "tests", "ci"} and "pull_request" not in events:
        return None
    if not events and (is_for_tags or "release" in triggers or names & {"deploy", "deployment"}):
        return None
    others = [name for name in triggers if name != "workflow_call"]
    return [*events, *others, None if triggers else "push"][0]


def _workspace(workflow: Table) -> str:
    """Returns the folder in which steps start, which is above the tree if that is checked out into a subfolder."""
    return "/workspace" if any(map(_checkout_path, table(workflow.get("jobs")).values())) else ROOT


def _checkout_path(job: object) -> str:
    checkouts = [it for it in map(table, items(table(job).get("steps"))) if "actions/checkout" in text(it.get("uses"))]
    paths = [text(given.get("path")) for it in checkouts if "repository" not in (given := table(it.get("with")))]
    return paths[0] if paths and "$" not in paths[0] else ""


def _defaults(declared: Table) -> Table:
    return {name: table(spec).get("default", "") for name, spec in table(declared.get("inputs")).items()}


@dataclass(frozen=True)
class _Scope:
    """The contexts that expressions can use at one place in a workflow."""

    contexts: Table
    budget: Budget

    def plus(self, **contexts: Any) -> "_Scope":
        return _Scope(self.contexts | contexts, self.budget)

    def value(self, value: object) -> Any:
        return resolve(value, self.contexts, self.budget)

    def text(self, value: object) -> str:
        return as_text(self.value(value))

    def texts(self, values: object) -> dict[str, str]:
        return {name: bounded(as_text(value)) for name, value in table(self.value(values)).items()}

    def with_env(self, env: object) -> "_Scope":
        return self.plus(env=self.contexts["env"] | self.texts(env))

    def holds(self, value: object) -> bool | None:
        return condition(value, self.contexts, self.budget)


@dataclass(frozen=True)
class _Workflow:
    reading: Reading
    document: Table
    prefix: str
    github: Partial
    inputs: Table
    depth: int = 0

    def follow(self) -> None:
        runner = Partial(os="Linux", arch="X64")
        contexts = {"github": self.github, "inputs": self.inputs, "secrets": SECRET, "runner": runner, "env": {}}
        scope = _Scope(contexts, self.reading.files.budget).with_env(self.document.get("env"))
        for name, job in table(self.document.get("jobs")).items():
            source = self.prefix + shown(name)
            with self.reading.tolerating(source):
                if not table(job).keys() & {"steps", "uses"}:
                    raise UnreadableError("it has no steps")
                if not all(table(it) and isinstance(it.get("run", ""), str) for it in items(job.get("steps"))):
                    raise UnreadableError("one of its steps is malformed")
                if scope.holds(job.get("if")) is not False and not _is_for_tags(text(job.get("if"))):
                    self._follow_entries(job, source, scope)

    def _follow_entries(self, job: Table, source: str, scope: _Scope) -> None:
        for count, (suffix, inner) in enumerate(self._entries(job, scope)):
            if count == MAX_ENTRIES:
                self.reading.skipped.append(skipped(f"the rest of {source}", "its matrix is too large"))
                return
            with self.reading.tolerating(source + suffix):
                (self._call if "uses" in job else self._run)(job, source + suffix, inner)

    def _entries(self, job: Table, scope: _Scope) -> Iterator[tuple[str, _Scope]]:
        matrix = scope.value(table(job.get("strategy")).get("matrix", {}))
        is_open = not isinstance(matrix, dict) or not all(isinstance(values, list) for values in matrix.values())
        entries = github_entries(table(matrix))
        scope.budget.spend(sum(map(len, entries)) // 10 + len(entries) * len(str(matrix)) // 2000)
        machines = ((entry, str(scope.plus(matrix=entry).value(job.get("runs-on")))) for entry in entries)
        for entry in distinct((it for it, name in machines if not re.search(r"(?i)windows|macos", name)), job):
            yield label(entry, table(matrix)), scope.plus(matrix=Partial(entry) if is_open else entry)

    def _call(self, job: Table, source: str, scope: _Scope) -> None:
        uses = text(job["uses"])
        if not uses.startswith("./"):
            reason = "it is in another repository"
            self.reading.start(source).trace.skip(f"the workflow {quoted(uses)}", reason, may_hide_tests=True)
            return
        if self.depth == MAX_DEPTH:
            raise UnreadableError("its workflows call each other too deeply")
        called = self.reading.files.document(absolute(uses))
        inputs = _defaults(table(table(called.get("on")).get("workflow_call"))) | table(scope.value(job.get("with")))
        github = Partial(self.github, workspace=_workspace(called))
        replace(
            self, document=called, prefix=f"{source} / ", github=github, inputs=inputs, depth=self.depth + 1
        ).follow()

    def _run(self, job: Table, source: str, scope: _Scope) -> None:
        is_occasional = self.github["event_name"] not in _EVENTS or truth(scope.value(job.get("continue-on-error")))
        shell = self.reading.start(source, is_occasional=bool(is_occasional))
        workspace = self.github["workspace"]
        shell.variables |= _VARIABLES | {"GITHUB_WORKSPACE": workspace}
        if workspace != ROOT:
            shell.mounts = ((absolute(_checkout_path(job) or ".", workspace), ROOT),)
        container = scope.value(job.get("container"))
        shell.in_container = bool(table(container).get("image", container))
        scope = scope.with_env(table(container).get("env")).with_env(job.get("env"))
        started = {name: _start(name, table(it), scope, shell) for name, it in table(job.get("services")).items()}
        defaults = table(table(self.document.get("defaults")).get("run")) | table(table(job.get("defaults")).get("run"))
        _Steps(shell, {}, defaults).follow(job.get("steps"), scope.plus(job=Partial(services=started)))


def _is_for_tags(expression: str) -> bool:
    return "||" not in expression and bool(re.search(r"(?<!!)startsWith\(github\.ref, *'refs/tags", expression))


def _start(name: str, settings: Table, scope: _Scope, shell: Shell) -> Partial:
    """Records one entry of `services:`, and returns its part of the `job` context."""
    options = parse_options(split_words(scope.text(settings.get("options"))), RUN_OPTIONS, anywhere=True)
    ports = published_ports([*items(scope.value(settings.get("ports"))), *options.all("-p --publish")])
    env = dict(entry.split("=", 1) for entry in options.all("-e --env") if "=" in entry)
    hosts = (name, *options.all("--name --network-alias -h --hostname"))
    command = tuple(split_words(scope.text(settings.get("command"))))
    if image := scope.text(settings.get("image")):
        shell.trace.events.append(Service(name, image, hosts, ports, env | scope.texts(settings.get("env")), command))
        shell.trace.containers |= dict.fromkeys(hosts, shell.child(env={}))
    return Partial(id=name, ports={str(own): str(published) for published, own in ports.items()})


@dataclass(frozen=True)
class _Steps:
    shell: Shell
    exported: dict[str, str]
    """What earlier steps have written to `$GITHUB_ENV`."""
    defaults: Table
    depth: int = 0

    def follow(self, steps: object, scope: _Scope) -> None:
        results = Partial()
        for step in map(table, items(steps)):
            inner = scope.plus(steps=results, env=scope.contexts["env"] | self.exported).with_env(step.get("env"))
            if (holds := inner.holds(step.get("if"))) is False:
                continue
            shell = self.shell.called(inner.text(step.get("name")), inner.contexts["env"], step=object())
            if holds is None:
                shell = shell.doubting("the step's condition cannot be resolved", text(step.get("if")))
            shell.may_fail = bool(truth(inner.value(step.get("continue-on-error"))))
            shell.cwd = shell.path(scope.contexts["github"]["workspace"])
            shell.env = {name: shell.mapped(value) for name, value in shell.env.items()}
            self._step(step, inner, shell)
            self.exported.update(_written(shell, _ENV_FILE))
            outputs = Partial({"cache-hit": ""} | _written(shell, _OUTPUT_FILE))
            results[text(step.get("id"))] = Partial(outputs=outputs, outcome="success", conclusion="success")

    def _step(self, step: Table, scope: _Scope, shell: Shell) -> None:
        uses, settings = text(step.get("uses")), self.defaults | step
        if uses.startswith("./"):
            self._composite(uses, scope.texts(step.get("with")), scope, shell)
        elif uses:
            follow_action(uses, scope.texts(step.get("with")), shell)
        elif re.match(r"python|pwsh|powershell|cmd|node|perl|ruby", scope.text(settings.get("shell"))):
            shell.trace.skip(f"the step {quoted(shell.callers[-1] or 'run')}", "it is not a shell script")
        else:
            shell.cwd = shell.path(scope.text(settings.get("working-directory")) or ".")
            if not is_known(shell.cwd):
                shell.trace.skip("a step", "its working directory cannot be resolved", may_hide_tests=True)
            run_script(scope.text(step.get("run")), shell)

    def _composite(self, uses: str, given: Table, scope: _Scope, shell: Shell) -> None:
        try:
            if self.depth == MAX_DEPTH:
                raise UnreadableError("actions call each other too deeply")
            path = shell.first_file(f"{uses}/action.yml", f"{uses}/action.yaml")
            action = shell.trace.files.document(path or UNKNOWN)
        except UnreadableError as error:
            shell.trace.skip(f"the action {quoted(uses)}", error, may_hide_tests=True)
            return
        github = Partial(scope.contexts["github"], action_path=shell.path(uses))
        shell.variables["GITHUB_ACTION_PATH"] = shell.path(uses)
        inner = scope.plus(inputs=scope.texts(_defaults(action)) | given, github=github)
        _Steps(shell, self.exported, {}, self.depth + 1).follow(table(action.get("runs")).get("steps"), inner)


def _written(shell: Shell, path: str) -> dict[str, str]:
    """Takes the `NAME=value` lines and the `NAME<<END` blocks that a step has written to one of GitHub's files."""
    values = {}
    lines = iter(shell.trace.written.pop(path, "").splitlines())
    for line in lines:
        if match := re.match(r"([\w-]+)(=|<<)(.*)", line):
            block = takewhile(match[3].__ne__, lines)
            values[match[1]] = bounded(match[3] if match[2] == "=" else "\n".join(block))
    return values
