"""Checks what ownbench needs, and says how to get what is missing."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from git import Git

from ownbench.schemas.errors import OwnbenchError
from ownbench.schemas.records import SandboxKind
from ownbench.tasks.recipes.languages import recipes_at
from ownbench.tasks.registries.settings import read_registry_settings
from ownbench.tasks.repo.mirror import RepoMirror
from ownbench.tasks.sandbox import PROVIDERS
from ownbench.tasks.sandbox.docker.build import DEFAULT_NETWORK, build_network
from ownbench.tasks.sandbox.docker.build_secrets import build_arguments
from ownbench.tasks.sandbox.docker.isolation_check import check_isolation
from ownbench.tasks.sandbox.docker.provider import PYTHON_IMAGE, engine
from ownbench.tasks.sandbox.provider import missing_images
from ownbench.warehouse import query
from ownbench.warehouse.analysis.format import counted
from ownbench.warehouse.workspace import Workspace

MIN_GIT = (2, 32)
LOW_DISK_BYTES = 2 * 2**30


@dataclass(frozen=True)
class CheckResult:
    """Holds the result of one check, and how to fix a failure."""

    check: str
    ok: bool
    detail: str
    fix: str | None = None
    required: bool = True
    """False if ownbench can work without it."""


def run_checks(path: Path) -> Iterator[CheckResult]:
    """Checks this machine, and then the workspace at `path` and its repositories."""
    yield _run_check("git", _git)
    docker = _run_check("docker sandbox", lambda: _sandbox(SandboxKind.DOCKER), required=False)
    yield docker
    if docker.ok:
        yield _network_isolation()
    yield _run_check("local sandbox", lambda: _sandbox(SandboxKind.LOCAL), required=not docker.ok)
    yield _run_check("indexes and proxies", lambda: _registries(has_docker=docker.ok))
    yield _run_check("disk", lambda: _disk(path), required=False)
    try:
        workspace = Workspace.open(path)
    except OwnbenchError as error:
        yield CheckResult("workspace", False, error.cause, error.fix, required=False)
        return
    settings = _run_check("settings", lambda: _settings(workspace))
    yield settings
    for name in workspace.settings().repo if settings.ok else ():
        yield from _repository(workspace, name, check_images=docker.ok)
    yield _run_check("records", lambda: _records(workspace))


def _run_check(check: str, describe: Callable[[], str], *, required: bool = True) -> CheckResult:
    """Runs one check. `describe` returns the detail to show, or raises an OwnbenchError if the check fails."""
    try:
        return CheckResult(check, True, describe(), required=required)
    except OwnbenchError as error:
        return CheckResult(check, False, error.cause, error.fix, required)


def _git() -> str:
    found = Git().version_info
    version = ".".join(map(str, found))
    if found < MIN_GIT:
        raise OwnbenchError(f"git {version} is too old.", f"install git {MIN_GIT[0]}.{MIN_GIT[1]} or later")
    return version


def _sandbox(kind: SandboxKind) -> str:
    PROVIDERS[kind].check()
    return "ready"


def _network_isolation() -> CheckResult:
    if not PROVIDERS[SandboxKind.DOCKER].can_have(PYTHON_IMAGE):
        missing = missing_images([PYTHON_IMAGE])
        return CheckResult(
            "network isolation", False, f"it was not tested, because {missing.cause}", missing.fix, required=False
        )
    return _run_check("network isolation", check_isolation)


def _registries(*, has_docker: bool) -> str:
    """Reads the package index and proxy settings as a build would, without contacting any host."""
    settings = read_registry_settings()
    build_arguments(settings)
    hosts = ", ".join(settings.hosts) or "the public indexes, with no proxy"
    network = build_network(engine(), settings) if has_docker else DEFAULT_NETWORK
    return hosts if network == DEFAULT_NETWORK else f"{hosts}; images are built on the network `{network}`"


def _disk(path: Path) -> str:
    folders = [
        next(folder for folder in (path, *path.resolve().parents) if folder.exists()),
        Path(tempfile.gettempdir()),
    ]
    free, folder = min((shutil.disk_usage(folder).free, str(folder)) for folder in folders)
    if free < LOW_DISK_BYTES:
        raise OwnbenchError(
            f"only {free >> 20} MB are free on the disk that holds {folder}.",
            "free some space, for example with `ownbench clean`",
        )
    return f"{free >> 30} GB free"


def _settings(workspace: Workspace) -> str:
    return f"{counted(len(workspace.settings().repo), 'repository', 'repositories')} in {workspace.settings_file}"


def _repository(workspace: Workspace, name: str, *, check_images: bool) -> Iterator[CheckResult]:
    settings = workspace.settings().repo[name]
    try:
        with workspace.exclusively():
            repository = RepoMirror.fetch(workspace, settings.source)
        head = repository.resolve("HEAD")
        recipes = [*recipes_at(repository, head, settings.project).values()]
    except OwnbenchError as error:
        yield CheckResult(name, False, error.cause, error.fix)
        return
    yield CheckResult(name, True, "; ".join(recipe.summary for recipe in recipes))
    for image in sorted({recipe.image for recipe in recipes}) if check_images else ():
        if PROVIDERS[SandboxKind.DOCKER].can_have(image):
            yield CheckResult(f"{name}'s image", True, image, required=False)
        else:
            missing = missing_images([image])
            yield CheckResult(f"{name}'s image", False, missing.cause, missing.fix, required=False)


def _records(workspace: Workspace) -> str:
    with query.connect(workspace) as database:
        if bad := query.rows(database, "FROM set_aside"):
            raise OwnbenchError(f"{counted(len(bad), 'record')} cannot be loaded.", "run `ownbench load` to see why")
    return "every record can be loaded"
