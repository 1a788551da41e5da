"""Follows the jobs of a GitLab CI pipeline."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from ownbench.schemas.ci import Service
from ownbench.tasks.recipes.ci.documents import Table, Tagged, is_null, items, table, text, texts
from ownbench.tasks.recipes.ci.interpolation import interpolate
from ownbench.tasks.recipes.ci.limits import UnreadableError
from ownbench.tasks.recipes.ci.matrix import MAX_COMBINATIONS, MAX_ENTRIES, combinations, distinct, label
from ownbench.tasks.recipes.ci.services import image_name
from ownbench.tasks.recipes.ci.shell import run_script
from ownbench.tasks.recipes.ci.trace import Reading, Shell, quoted, skipped
from ownbench.tasks.recipes.ci.values import ROOT, SECRET, UNKNOWN, absolute, name_parts, shown

PIPELINE = f"{ROOT}/.gitlab-ci.yml"
MAX_DEPTH = 10
_DEFAULTS = ("image", "services", "before_script", "tags")
_NOT_JOBS = {*_DEFAULTS, "default", "variables", "stages", "include", "workflow", "cache", "after_script"}
_VARIABLES = {
    "CI_PROJECT_DIR": ROOT, "GITLAB_CI": "true", "CI_JOB_TOKEN": SECRET, "CI_REGISTRY_PASSWORD": SECRET,
    "CI_DEPLOY_PASSWORD": SECRET, "CI_DEPENDENCY_PROXY_PASSWORD": SECRET, "CI_REPOSITORY_URL": SECRET,
    "CI_DEPENDENCY_PROXY_GROUP_IMAGE_PREFIX": "docker.io", "CI_DEPENDENCY_PROXY_DIRECT_GROUP_IMAGE_PREFIX": "docker.io",
}  # fmt: skip


def read_pipeline(reading: Reading) -> None:
    if PIPELINE not in reading.files.entries:
        return
    pipeline = _Pipeline(reading)
    pipeline.include(PIPELINE)
    for name, job in pipeline.document.items():
        if isinstance(job, dict) and name not in _NOT_JOBS and not name.startswith("."):
            source = f"{shown(pipeline.origins[name])}, job {shown(name)}"
            with reading.tolerating(source):
                pipeline.follow(name, source)


@dataclass
class _Pipeline:
    reading: Reading
    document: Table = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)
    """The file that defines each job."""
    included: set[str] = field(default_factory=set)

    def include(self, path: str) -> None:
        if path in self.included:
            return
        self.included.add(path)
        with self.reading.tolerating(quoted(path)):
            own = self.reading.files.document(path)
            for entry in items(own.get("include")):
                for other in self._local_files(entry):
                    self.include(other)
            self.document = self._merged(self.document, own)
            self.origins |= dict.fromkeys(own, path)

    def follow(self, name: str, source: str) -> None:
        job = self._dereferenced(self._extended(name, depth=0), depth=0)
        inherit = table(job.get("inherit"))
        defaults = {key: self.document[key] for key in _DEFAULTS if key in self.document}
        defaults |= {key: value for key, value in table(self.document.get("default")).items() if key in _DEFAULTS}
        job = self._dereferenced(_inherited(defaults, inherit.get("default")), depth=0) | job
        if "script" not in job or _is_for_releases(job) or re.search(r"(?i)windows|macos", str(job.get("tags"))):
            return
        shared = table(self._dereferenced(self.document.get("variables"), depth=0))
        variables = _inherited(shared, inherit.get("variables")) | table(job.get("variables"))
        axes = map(table, items(table(job.get("parallel")).get("matrix"))[:MAX_COMBINATIONS])
        entries = list(distinct((entry for it in axes for entry in self._combinations(it)), {})) or [{}]
        if entries[MAX_ENTRIES:]:
            self.reading.skipped.append(skipped(f"the rest of {source}", "its matrix is too large"))
        is_occasional = job.get("allow_failure") == "true" or job.get("when") == "manual"
        for entry in entries[:MAX_ENTRIES]:
            _run(job, variables | entry, self.reading.start(source + label(entry), is_occasional=is_occasional))

    def _combinations(self, axes: Table) -> list[Table]:
        entries = combinations(axes)
        self.reading.files.budget.spend(len(entries) * (1 + len(axes) // 10))
        return entries

    def _local_files(self, entry: object) -> list[str]:
        pattern = text(table(entry).get("local", entry))
        if not pattern or "://" in pattern:
            name = pattern or next(iter(texts(list(table(entry).values()))), "")
            self.reading.skipped.append(skipped(f"the include {quoted(name)}", "it is not in this repository"))
            return []
        path, files = absolute(pattern.lstrip("/")), self.reading.files
        if "*" not in path:
            return [path]
        files.budget.spend(len(files.entries) // 50)
        return [it for it in files.entries if fnmatchcase(it, path)]

    def _extended(self, name: str, depth: int) -> Table:
        if depth > MAX_DEPTH:
            raise UnreadableError("its `extends` go too deep")
        job = table(self.document.get(name))
        base: Table = {}
        for parent in texts(job.get("extends")):
            base = self._merged(base, self._extended(parent, depth + 1))
        return self._merged(base, job)

    def _dereferenced(self, value: Any, depth: int) -> Any:
        self.reading.files.budget.spend()
        if isinstance(value, Tagged):
            if depth > MAX_DEPTH:
                raise UnreadableError("its `!reference` tags go too deep")
            name, *keys = texts(value) or [""]
            found: Any = self._extended(name, depth=0)
            for key in keys:
                found = table(found).get(key)
            return self._dereferenced(found, depth + 1)
        if isinstance(value, list):
            return [self._dereferenced(item, depth) for item in value]
        if isinstance(value, dict):
            return {key: self._dereferenced(item, depth) for key, item in value.items()}
        return value

    def _merged(self, base: Table, override: Table) -> Table:
        self.reading.files.budget.spend(1 + (len(base) + len(override)) // 20)
        shared = [key for key in override if isinstance(base.get(key), dict) and isinstance(override[key], dict)]
        return base | override | {key: self._merged(base[key], override[key]) for key in shared}


def _inherited(values: Table, choice: object) -> Table:
    if isinstance(choice, list):
        return {key: value for key, value in values.items() if key in choice}
    return {} if choice == "false" else values


def _is_for_releases(job: Table) -> bool:
    only = texts(table(job.get("only")).get("refs", job.get("only")))
    rules = [rule for rule in map(table, _flattened(job.get("rules"))) if rule.get("when") != "never"]
    for_tags = [bool(re.match(r"\$CI_COMMIT_TAG *($|=~|&&|!= *null)", text(rule.get("if")))) for rule in rules]
    is_for_tags = only == ["tags"] or (bool(rules) and all(for_tags))
    stage = name_parts(text(job.get("stage")))
    return is_for_tags or "release" in job or bool(stage & {"deploy", "release", "publish"} and "test" not in stage)


def _flattened(value: object) -> Iterator[Any]:
    for item in items(value):
        yield from _flattened(item) if isinstance(item, list) else [item]


def _expanded(variables: Table, outer: dict[str, str], shell: Shell) -> dict[str, str]:
    """Expands variables, which may refer to each other in any order."""
    raw = {name: text(table(it).get("value", it)) for name, it in variables.items() if not is_null(it)}
    values = {name: value for name, value in raw.items() if "$" not in value}
    for _ in range(3):
        shell.spend(len(raw))
        visible = outer | values
        for name in (name for name in raw if "$" in raw[name]):
            own = outer.get(name, "" if name.endswith("PATH") else UNKNOWN)
            visible[name] = own
            visible[name] = values[name] = interpolate(_without_inputs(raw[name]), visible, UNKNOWN)
    return {name: values[name] for name in raw}


def _without_inputs(value: str) -> str:
    return re.sub(r"\$\[\[ *inputs\.[^\[\]]*\]\]", UNKNOWN, value)


def _run(job: Table, variables: Table, shell: Shell) -> None:
    shell.variables |= _VARIABLES
    shell.env, shell.undefined, shell.in_container = _expanded(variables, _VARIABLES, shell), UNKNOWN, True
    for entry in _flattened(job.get("services")):
        _start(table(entry) or {"name": entry}, shell)
    for line in _flattened([job.get("before_script"), job.get("script")]):
        shell.step = object()
        run_script(_without_inputs(text(line)), shell)


def _start(settings: Table, shell: Shell) -> None:
    visible = _VARIABLES | shell.env
    image = interpolate(text(settings.get("name")), visible, UNKNOWN)
    if image_name(image) in ("docker", "dind"):
        return
    path = re.sub(r":[^/]*|@.*", "", image)
    aliases = interpolate(text(settings.get("alias")), visible, UNKNOWN).replace(",", " ").split()
    hosts = tuple(dict.fromkeys([*aliases, path.replace("/", "-"), path.replace("/", "__")]))
    env = shell.env | _expanded(table(settings.get("variables")), visible, shell)
    name = aliases[0] if aliases else image_name(image)
    shell.trace.events.append(Service(name, image, hosts, {}, env, tuple(texts(settings.get("command")))))
