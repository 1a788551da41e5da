"""Reads the `dockerfile` and `devcontainer` settings into one description of the container to build."""

import json
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import yaml
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError, field_validator

from ownbench.schemas.errors import UnbuildableError
from ownbench.schemas.settings import ProjectSettings
from ownbench.tasks.build.container.dockerfile import expanded, unusable
from ownbench.tasks.repo.snapshot import SYMLINK, Snapshot
from ownbench.warehouse.analysis.format import some

_STRING = r'("(?:\\.|[^"\\])*")'
_FOLDERS = {"WorkspaceFolder": "/repo", "WorkspaceFolderBasename": "repo"}
_UNUSED_KEYS = ("features", "onCreateCommand", "updateContentCommand", "postCreateCommand", "postStartCommand")


@dataclass(frozen=True)
class Definition:
    """Describes a container as `docker build` would be told of it. Paths start at the top of the repository."""

    source: str
    """The path of the file that holds `dockerfile`, or that names the image."""
    dockerfile: str
    contexts: tuple[str, ...] = ()
    """The folders that may be the build's context, the likeliest first."""
    arguments: Mapping[str, str] = field(default_factory=dict)
    target: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    """Variables to add. In a value, `${containerEnv:NAME}` stands for a variable of the image."""
    warnings: tuple[str, ...] = ()


class _Section(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    @field_validator("args", "environment", "container_env", "remote_env", mode="before", check_fields=False)
    @classmethod
    def _as_texts(cls, given: Any) -> Any:
        """Accepts Compose's list of `NAME=value`. A name with no value would take the user's own, and is dropped."""
        if isinstance(given, list):
            given = dict(item.split("=", 1) for item in given if isinstance(item, str) and "=" in item)
        if not isinstance(given, dict):
            return given or {}
        return {name: json.dumps(it) if isinstance(it, bool) else it for name, it in given.items() if it is not None}


class _Build(_Section):
    dockerfile: str | None = None
    context: str = "."
    args: dict[str, str] = {}
    target: str | None = None


class _ComposeService(_Section):
    image: str | None = None
    build: _Build | str | None = None
    environment: dict[str, str] = {}


class _DevContainer(_Section):
    image: str | None = None
    build: _Build = _Build()
    dockerfile: str | None = Field(default=None, validation_alias=AliasChoices("dockerFile", "dockerfile"))
    context: str | None = None
    compose_files: str | list[str] = Field(default=[], alias="dockerComposeFile")
    service: str = ""
    container_env: dict[str, str] = Field(default={}, alias="containerEnv")
    remote_env: dict[str, str] = Field(default={}, alias="remoteEnv")


def definition_of(top: Snapshot, settings: ProjectSettings, known_services: set[str]) -> Definition | None:
    """Reads a project's container from the commit, or returns None if the settings name none."""
    if settings.devcontainer:
        return _devcontainer(top, settings.devcontainer, known_services)
    if not settings.dockerfile:
        return None
    path = _first_present(top, "dockerfile", settings.dockerfile, "Dockerfile")
    folders = [settings.path, *("/".join(path.split("/")[:depth]) or "." for depth in range(path.count("/"), -1, -1))]
    return Definition(path, _text(top, path), tuple(dict.fromkeys(folders)))


def _first_present(top: Snapshot, setting: str, given: str, *names: str) -> str:
    for path in (given, *(posixpath.normpath(f"{given}/{name}") for name in names)):
        if path in top.files:
            return path
    raise UnbuildableError(
        "has no container",
        f"Its base commit has no {names[0]} at `{given}`. Give `{setting}` in ownbench.toml as a path from the top of "
        "the repository, or build only newer pull requests, with --since.",
    )


def _text(top: Snapshot, path: str) -> str:
    if top.files[path].mode == SYMLINK:
        return top.text(posixpath.normpath(posixpath.join(posixpath.dirname(path), top.text(path))))
    return top.text(path)


def _devcontainer(top: Snapshot, given: str, known_services: set[str]) -> Definition:
    names = ("devcontainer.json", ".devcontainer/devcontainer.json", ".devcontainer.json")
    path = _first_present(top, "devcontainer", given, *names)
    keys = _parsed(path, _json_with_comments, _text(top, path))
    spec = _parsed(path, _DevContainer.model_validate, keys)
    unused = [f"`{key}`" for key in _UNUSED_KEYS if keys.get(key)]
    old_keys = {key: value for key in ("dockerfile", "context") if (value := getattr(spec, key))}
    image, build, source = spec.image, spec.build.model_copy(update=old_keys), path
    arguments, env = dict(_resolved(build.args, unused)), dict(_resolved(spec.container_env | spec.remote_env, unused))
    if files := [spec.compose_files] if isinstance(spec.compose_files, str) else spec.compose_files:
        paths = [_file_beside(top, path, name) for name in files]
        service, others = _compose_service(top, paths, spec.service, path)
        unused += [f"the service {name}" for name in others if name not in known_services]
        image, source = service.image and expanded(service.image, {}), paths[0]
        build = _Build(context=service.build) if isinstance(service.build, str) else service.build or _Build()
        if service.build:  # Compose finds the Dockerfile from the context
            build.context = expanded(build.context, {})
            build.dockerfile = posixpath.join(build.context, expanded(build.dockerfile or "Dockerfile", {}))
        arguments = {name: expanded(value, {}) for name, value in build.args.items()}
        env = {name: expanded(value, {}) for name, value in service.environment.items()} | env
    warning = f"The task does not use {some(unused, 8)} of {path}. If the tests need more, add it in ownbench.toml."
    warnings = (warning,) if unused else ()
    if build.dockerfile:
        dockerfile, context = _file_beside(top, source, build.dockerfile), _beside(source, build.context)
        return Definition(dockerfile, _text(top, dockerfile), (context,), arguments, build.target, env, warnings)
    if not re.fullmatch(r"\w[\w./:@-]*", image or ""):
        raise unusable(source, "names no image and no Dockerfile")
    return Definition(source, f"FROM {image}", env=env, warnings=warnings)


def _compose_service(top: Snapshot, paths: list[str], name: str, named_in: str) -> tuple[_ComposeService, list[str]]:
    """Returns a service as the files together define it, and the names of the other services."""

    def services_in(text: str) -> dict[str, dict[str, Any]]:
        return {str(key): {**(value or {})} for key, value in (yaml.safe_load(text)["services"] or {}).items()}

    merged: dict[str, Any] = {}
    names: dict[str, object] = {}
    for path in paths:
        names |= (services := _parsed(path, services_in, _text(top, path)))
        keys = _parsed(path, _ComposeService.model_validate, services.get(name, {})).model_dump(exclude_unset=True)
        for key, value in keys.items():
            are_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
            merged[key] = merged[key] | value if are_tables else value
    if name not in names:
        raise unusable(named_in, f"names as its `service` none of those in {some(paths)}")
    return _ComposeService.model_validate(merged), [other for other in names if other != name]


def _resolved(values: Mapping[str, str], unused: list[str]) -> Iterator[tuple[str, str]]:
    """Fills in a dev container's variables. Those of the user's machine may be secrets, so only defaults are used."""
    for name, value in values.items():
        value = re.sub(r"\$\{(?:container|local)(WorkspaceFolder(?:Basename)?)\}", lambda it: _FOLDERS[it[1]], value)
        value = re.sub(r"\$\{(?:localEnv|env):\w+:([^}]*)\}", r"\1", value)
        if re.search(r"\$\{(localEnv:|env:|devcontainerId)", value):
            unused.append(f"the variable {name}")
        else:
            yield name, value


def _json_with_comments(text: str) -> Any:
    for litter in (r"//[^\n]*|/\*.*?\*/", r",(?=\s*[}\]])"):
        text = re.sub(f"{_STRING}|{litter}", lambda found: found[1] or "", text, flags=re.DOTALL)
    return json.loads(text)


def _parsed[T](path: str, parse: Callable[[Any], T], content: Any) -> T:
    try:
        return parse(content)
    except ValidationError as error:
        place = error.errors()[0]["loc"]
        raise unusable(path, f"has an invalid `{place[0]}`" if place else "is not a table of settings") from error
    except (ValueError, yaml.YAMLError, AttributeError, KeyError, TypeError, RecursionError) as error:
        raise unusable(path, f"is malformed ({' '.join(str(error).split())[:200]})") from error


def _beside(source: str, name: str) -> str:
    path = posixpath.normpath(posixpath.join(posixpath.dirname(source), name))
    if path.split("/")[0] in ("", "..") or "://" in name:
        raise unusable(source, "names a path outside the repository")
    return path


def _file_beside(top: Snapshot, source: str, name: str) -> str:
    if (path := _beside(source, name)) not in top.files:
        raise unusable(source, f"names {path}, which the base commit lacks")
    return path
