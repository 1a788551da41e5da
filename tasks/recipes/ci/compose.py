"""Reads Compose files into containers: their images, variables, ports and the parts of the tree that they show."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ownbench.schemas.ci import Service
from ownbench.tasks.recipes.ci.dockerfile import Image, read_image
from ownbench.tasks.recipes.ci.documents import Table, Tagged, is_null, items, table, text, texts
from ownbench.tasks.recipes.ci.interpolation import interpolate, read_env_file
from ownbench.tasks.recipes.ci.limits import UnreadableError
from ownbench.tasks.recipes.ci.services import published_ports
from ownbench.tasks.recipes.ci.shell import split_words
from ownbench.tasks.recipes.ci.trace import Shell, Words, quoted
from ownbench.tasks.recipes.ci.values import absolute, is_within

DEFAULT_FILES = ("compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml")
MAX_DEPTH = 5
_CLIENTS = re.compile(r"psql|pg_\w+|createdb|mysql(admin|dump)?|mariadb(-\w+)?|(redis|valkey)-cli|mongo(sh|import)?")


@dataclass(frozen=True)
class Container:
    """One service of a Compose project, or what one `docker run` starts. Its paths are already absolute."""

    name: str
    settings: Table
    host: Shell
    """The shell that starts the container."""

    @property
    def is_built(self) -> bool:
        return "build" in self.settings

    @property
    def needs(self) -> list[str]:
        links = [link.partition(":")[0] for link in texts(self.settings.get("links"))]
        return [*table(self.settings.get("depends_on")), *links]

    @property
    def command(self) -> list[str]:
        return _words(self.settings.get("command")) or list(self.image.command)

    @property
    def entrypoint(self) -> list[str]:
        return _words(self.settings["entrypoint"]) if "entrypoint" in self.settings else list(self.image.entrypoint)

    @cached_property
    def image(self) -> Image:
        if not self.is_built:
            return Image(text(self.settings.get("image")))
        build = table(self.settings["build"])
        path = absolute(text(build.get("dockerfile")) or "Dockerfile", self._context)
        return read_image(path, self._context, text(build.get("target")), self.host)

    @cached_property
    def service(self) -> Service | None:
        """Returns the server that the container is, or None if it runs the repository's own code or a client."""
        networks = table(self.settings.get("networks")).values()
        hosts = [self.name, *texts(self.settings.get("container_name")), *texts(self.settings.get("hostname"))]
        hosts += [alias for network in networks for alias in texts(table(network).get("aliases"))]
        ports, command = published_ports(items(self.settings.get("ports"))), _words(self.settings.get("command"))
        service = Service(self.name, self.image.base, tuple(dict.fromkeys(hosts)), ports, self.env, tuple(command))
        is_client = any(_CLIENTS.fullmatch(word) for word in " ".join([*self.entrypoint, *command]).split())
        shows_project = any(outside == self.host.trace.files.project for _, outside in self.volumes)
        # A database with a Dockerfile of its own is still that database.
        is_own = (self.is_built or shows_project) and not service.kind
        return None if is_own or is_client or not service.image else service

    @cached_property
    def env(self) -> dict[str, str]:
        env: dict[str, str] = {}
        for path in texts(self.settings.get("env_file")):
            env |= read_env_file(self.host.read(path) or "", self.host.env | env)
        return env | {name: text(value) for name, value in table(self.settings.get("environment")).items()}

    @cached_property
    def volumes(self) -> list[tuple[str, str]]:
        """Returns pairs of a path in the container and the path in the tree that is mounted there."""
        pairs = [(text(it.get("target")), text(it.get("source"))) for it in items(self.settings.get("volumes"))]
        return [(absolute(inside, "/"), outside) for inside, outside in pairs if inside and is_within(outside)]

    def shell(self, caller: Shell, workdir: str = "") -> Shell:
        """Returns a shell inside the container, whose paths lead into the tree."""
        exact = [*sorted(self.volumes, key=lambda pair: -len(pair[0])), *self.image.copies]
        mounts = (*exact, *(parent for pair in exact for parent in _parents(*pair)))
        caller.spend(len(mounts) * (1 + len(self.env) // 10))
        inner = caller.child(env={}, variables={}, mounts=mounts, in_container=True, as_root=False, undefined="")
        inner.cwd = absolute(inner.mapped(workdir or text(self.settings.get("working_dir")) or self.image.workdir))
        if not is_within(inner.cwd) and self.is_built:
            inner.cwd = self._context
        for name, value in (self.image.env | self.env).items():
            is_path = re.search(r"(PATH|DIR|ROOT|FILE|FOLDER|HOME|CONFIG|SETTINGS)$", name)
            inner.env[name] = ":".join(map(inner.mapped, value.split(":"))) if is_path else value
        return inner

    @property
    def _context(self) -> str:
        return text(table(self.settings.get("build")).get("context"))


def default_files(shell: Shell) -> list[str]:
    """Returns the files that `docker compose` reads when it is given none."""
    if listed := shell.env.get("COMPOSE_FILE"):
        return [shell.path(path) for path in listed.split(":")]
    upward = [f"{'../' * levels}{name}" for levels in range(shell.cwd.count("/")) for name in DEFAULT_FILES]
    if (path := shell.first_file(*upward)) is None:
        return []
    stem = path.rpartition(".")[0]
    return [path, *filter(None, [shell.first_file(f"{stem}.override.yaml", f"{stem}.override.yml")])]


def read_compose(paths: Words, shell: Shell, env_files: Words = ()) -> dict[str, Container]:
    """Returns the containers of merged Compose files. A file that cannot be read is noted in the trace."""
    folder = posixpath.dirname(paths[0])
    variables: dict[str, str] = {}
    for path in env_files or [f"{folder}/.env"]:
        variables |= read_env_file(shell.read(path) or "", variables | shell.env)
    loader = _Loader(shell.child(env=variables | shell.env))
    merged: Table = {}
    for path in paths:
        merged = _merged(merged, loader.services(path, folder, depth=0))
    return {name: Container(name, settings, loader.shell) for name, settings in merged.items()}


def with_dependencies(names: Iterable[str], containers: Mapping[str, Container]) -> list[Container]:
    """Returns the named containers and those that they need, in the order in which they start."""
    seen: set[str] = set()

    def visit(name: str) -> Iterator[Container]:
        if name in containers and name not in seen:
            seen.add(name)
            for needed in containers[name].needs:
                yield from visit(needed)
            yield containers[name]

    return [container for name in names for container in visit(name)]


def normalised(settings: Table, folder: str, variables: Mapping[str, str]) -> Table:
    """Rewrites a service's short forms as long ones, with absolute paths, so that files can be merged."""
    settings = dict(settings)
    if "environment" in settings:
        given = settings["environment"]
        listed = (entry.partition("=") for entry in texts(given))
        pairs = table(given) or {name: value if has_value else None for name, has_value, value in listed}
        passed = {name: variables.get(name) if is_null(value) else value for name, value in pairs.items()}
        settings["environment"] = {name: value for name, value in passed.items() if value is not None}
    if isinstance(settings.get("depends_on"), list):
        settings["depends_on"] = {name: {} for name in texts(settings["depends_on"])}
    if "build" in settings:
        build = table(settings["build"]) or {"context": settings["build"]}
        settings["build"] = build | {"context": absolute(text(build.get("context")) or ".", folder)}
    files = [text(table(entry).get("path", entry)) for entry in items(settings.get("env_file"))]
    settings["env_file"] = [absolute(path, folder) for path in files]
    settings["volumes"] = [_volume(entry, folder) for entry in items(settings.get("volumes"))]
    return settings


@dataclass(frozen=True)
class _Loader:
    shell: Shell

    def services(self, path: str, folder: str, depth: int) -> Table:
        try:
            document = self.shell.trace.files.document(path) if depth < MAX_DEPTH else {}
        except UnreadableError as error:
            self.shell.trace.skip(quoted(path), error, may_hide_tests=True)
            return {}
        found: Table = {}
        for entry in items(document.get("include")):
            for other in (absolute(it, folder) for it in texts(table(entry).get("path", entry))):
                found |= self.services(other, posixpath.dirname(other), depth + 1)
        # The first version of the format has its services at the top.
        listed = table(document.get("services", document))
        own = {name: self._interpolated(it) for name, it in listed.items() if isinstance(it, dict)}
        own = {name: normalised(it, folder, self.shell.env) for name, it in own.items()}
        return found | {name: self._extended(it, own, folder, depth) for name, it in own.items()}

    def _extended(self, settings: Table, siblings: Table, folder: str, depth: int) -> Table:
        if not (extends := settings.get("extends")) or depth >= MAX_DEPTH:
            return settings
        name = text(table(extends).get("service", extends))
        if path := text(table(extends).get("file")):
            path = absolute(path, folder)
            return _merged(table(self.services(path, posixpath.dirname(path), depth + 1).get(name)), settings)
        return _merged(self._extended(table(siblings.get(name)), siblings, folder, depth + 1), settings)

    def _interpolated(self, value: Any) -> Any:
        self.shell.spend()
        if isinstance(value, dict):
            return {key: self._interpolated(it) for key, it in value.items() if key not in ("labels", "healthcheck")}
        if isinstance(value, list):
            return type(value)(map(self._interpolated, value))
        return interpolate(value, self.shell.env, self.shell.undefined) if "$" in value else value


def _merged(base: Table, override: Table) -> Table:
    merged = dict(base)
    for key, value in override.items():
        old = merged.get(key)
        if isinstance(old, dict) and isinstance(value, dict):
            value = _merged(old, value)
        elif key in ("ports", "volumes", "env_file", "links") and type(value) is list and not isinstance(value, Tagged):
            value = [*items(old), *value]
        merged[key] = value
    return merged


def _volume(entry: object, folder: str) -> Table:
    source, target, *_ = *text(entry).split(":"), ""
    source, target = text(table(entry).get("source", source)), text(table(entry).get("target", target))
    return {"source": absolute(source, folder) if source.startswith((".", "/")) else "", "target": target}


def _words(value: object) -> list[str]:
    return split_words(value) if isinstance(value, str) else texts(value)


def _parents(inside: str, outside: str) -> Iterator[tuple[str, str]]:
    """Infers from `/app/src` showing `backend/src` that `/app` stands for `backend`."""
    while posixpath.basename(inside) == posixpath.basename(outside) and inside.count("/") > 1:
        inside, outside = posixpath.dirname(inside), posixpath.dirname(outside)
        yield inside, outside
