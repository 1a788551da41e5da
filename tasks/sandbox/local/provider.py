"""Builds the environments of local sandboxes, and creates and removes their folders."""

import contextlib
import os
import shutil
import stat
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from filelock import FileLock
from uv import find_uv_bin

from ownbench.schemas.errors import DiskFullError, SandboxUnavailableError
from ownbench.tasks.registries import installer_environment, redact
from ownbench.tasks.registries.credentials import secrets_of, sought_in_files
from ownbench.tasks.registries.settings import read_registry_settings
from ownbench.tasks.runtime.live_log import POLL_SECONDS, FileFollower
from ownbench.tasks.runtime.progress import copying_output, during_step, waiting_for
from ownbench.tasks.sandbox.local.layers import Layer
from ownbench.tasks.sandbox.provider import BUILD_SECONDS, CREDENTIAL_FOUND, EnvironmentBuildError
from ownbench.warehouse.store.dataset import folder_digest
from ownbench.warehouse.workspace import Workspace


class LocalProvider:
    """Provides sandboxes that are temporary folders on this machine. They isolate nothing."""

    environment_class = "ownbench.tasks.sandbox.local.environment:LocalEnvironment"

    def check(self) -> None:
        for program in ("bash", "git", "tar"):
            if shutil.which(program) is None:
                raise SandboxUnavailableError(f"the local sandbox needs `{program}`.", f"install {program}")

    def can_have(self, image: str) -> bool:
        return True

    def prepare(self, workspace: Workspace, environment: Path) -> str:
        return task_layer(workspace, environment)[1]

    def sweep(self, workspace: Workspace) -> int:
        roots = list(Path(tempfile.gettempdir()).glob(f"ownbench-{workspace.id}-*"))
        for root in roots:
            remove_root(root)
        return len(roots)


def new_root(workspace: Workspace) -> Path:
    """Creates a sandbox's folder outside the workspace, where test runners cannot find the user's settings above it."""
    return Path(tempfile.mkdtemp(prefix=f"ownbench-{workspace.id}-")).resolve()


def remove_root(root: Path) -> None:
    """Removes a sandbox's folder, including any subfolders that tests left without write permission."""
    shutil.rmtree(root, ignore_errors=True)
    for parent, folders, _ in os.walk(root):
        for folder in (Path(parent, name) for name in folders):
            if not folder.is_symlink():
                folder.chmod(stat.S_IRWXU)
    shutil.rmtree(root, ignore_errors=True)


def scrubbed_environment(workspace: Workspace, root: Path) -> dict[str, str]:
    """Returns a sandbox's variables. Only `RUSTUP_HOME` and `PATH`, minus ownbench's venv, come from the user."""
    own = Path(sys.prefix) / "bin" if sys.prefix != sys.base_prefix else None
    search = [folder for folder in os.get_exec_path() if Path(folder) != own]
    for folder in ("home", "tmp"):
        (root / folder).mkdir(exist_ok=True)
    return {
        "OWNBENCH_ROOT": str(root),
        "BASH_ENV": str(root / "opt/ownbench/dependencies/activate.sh"),
        "PATH": os.pathsep.join([str(_tools(workspace)), *search]),
        "HOME": str(root / "home"),
        "TMPDIR": str(root / "tmp"),
        "LANG": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
        "GIT_CONFIG_NOSYSTEM": "1",
        # Compilers build a dependency again if it moves, so they get a folder that is the same in every sandbox.
        "OWNBENCH_CACHE": str(workspace.cache / "compilers"),
        # rustup's `cargo` finds its toolchains through the home folder, which the sandbox replaces.
        "RUSTUP_HOME": os.environ.get("RUSTUP_HOME") or str(Path.home() / ".rustup"),
    }


def task_layer(workspace: Workspace, environment: Path) -> tuple[Layer, str]:
    """Builds a task's layer if needed, on a shared layer of dependencies, and returns it with the build log."""
    _tools(workspace)  # first, since layers may link to the Python there
    task = _layer(workspace, "task", environment)
    if task.is_usable:
        return task, f"Reused the environment {task.path.name}.\n"
    for layer in _layers(workspace):
        if not layer.is_usable:
            with _lock(workspace, layer):
                _remove_unless_usable(layer)
    shared = _layer(workspace, "dependencies", environment / "dependencies")
    with during_step("installing the dependencies"):
        log = _build(workspace, shared, None, environment / "dependencies" / "install.sh")
    with during_step("installing the project"):
        return task, log + _build(workspace, task, shared, environment / "project" / "setup.sh")


def layers_unused_by(workspace: Workspace, environments: Sequence[Path]) -> list[Path]:
    """Returns the folders of the layers that are unusable, or that none of these environments needs."""
    used = {_layer(workspace, "task", folder).path for folder in environments}
    used |= {_layer(workspace, "dependencies", folder / "dependencies").path for folder in environments}
    return [layer.path for layer in _layers(workspace) if layer.path not in used or not layer.is_usable]


def _layers(workspace: Workspace) -> list[Layer]:
    return [Layer(path) for path in workspace.cache.glob("environments/*/")]


def _lock(workspace: Workspace, layer: Layer) -> FileLock:
    return workspace.lock(f"{layer.path.name.partition('-')[0]}-layer-{layer.path.name[-2:]}")


def _remove_unless_usable(layer: Layer) -> None:
    if not layer.is_usable:
        # Remove layer.json first, so that a half-removed layer is never used after a kill.
        (layer.path / "layer.json").unlink(missing_ok=True)
        remove_root(layer.path)


def _layer(workspace: Workspace, kind: str, folder: Path) -> Layer:
    return Layer(workspace.cache / "environments" / f"{kind}-{folder_digest(folder)[:16]}")


def _build(workspace: Workspace, layer: Layer, parent: Layer | None, script: Path) -> str:
    with waiting_for(_lock(workspace, layer), "another task's environment"):
        if layer.is_usable:
            return f"Reused the environment {layer.path.name}.\n"
        _remove_unless_usable(layer)
        root = new_root(workspace)
        started_ns = root.stat().st_mtime_ns
        try:
            if parent:
                parent.clone(root)
            folder = shutil.copytree(script.parent, root / "opt/ownbench" / script.parent.name)
            log = _install(workspace, root, folder / script.name)
            if kept := next(_files_with_credentials(root, started_ns), None):
                raise EnvironmentBuildError.from_log(f"{log}{kept}\n{CREDENTIAL_FOUND}")
            with workspace.scratch() as scratch:
                layer.save(root, scratch)
        finally:
            remove_root(root)
    return log


def _install(workspace: Workspace, root: Path, script: Path) -> str:
    # The real home folder holds the installers' settings. Tests get neither it nor any of these variables.
    env = installer_environment() | scrubbed_environment(workspace, root)
    env |= {"HOME": str(Path.home()), "UV_CACHE_DIR": str(workspace.cache / "uv")}
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as output:
        with subprocess.Popen(
            ["bash", script], cwd=root, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        ) as process:
            status = _follow(process, output)
        if status is None:
            status = output.write(f"Stopped after {BUILD_SECONDS} s.")
        output.seek(0)
        log = redact(output.read())
    if status and "No space left on device" in log:
        raise DiskFullError.at(root.parent)
    if status:
        raise EnvironmentBuildError.from_log(log)
    return log


def _follow(process: subprocess.Popen[bytes], output: IO[str]) -> int | None:
    """Copies an install's output to the live log until it ends. Returns its status, or None if it ran out of time."""
    deadline = time.monotonic() + BUILD_SECONDS
    try:
        with copying_output(secrets_of(read_registry_settings())) as copy:
            follower = FileFollower(output, copy)
            while process.returncode is None and time.monotonic() < deadline:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(POLL_SECONDS)
                follower.poll()
        return process.returncode
    finally:
        process.kill()


def _files_with_credentials(root: Path, since_ns: int) -> Iterator[str]:
    secrets = [os.fsencode(secret) for secret in sought_in_files(read_registry_settings())]
    for path in root.rglob("*") if secrets else ():
        status = path.lstat()
        if stat.S_ISREG(status.st_mode) and status.st_mtime_ns >= since_ns:
            content = path.read_bytes()
            if any(secret in content for secret in secrets):
                yield f"/{path.relative_to(root)}"


def _tools(workspace: Workspace) -> Path:
    """Returns a folder for a sandbox's PATH that holds uv and Python, and none of ownbench's other programs."""
    folder = workspace.cache / "tools"
    programs = {"uv": Path(find_uv_bin()).resolve(), "python3": Path(sys.executable).resolve()}
    if any((folder / name).resolve() != program for name, program in programs.items()):
        with workspace.lock("tools"), workspace.scratch() as scratch:
            folder.mkdir(exist_ok=True)
            for name, program in programs.items():
                (scratch / name).symlink_to(program)
                (scratch / name).replace(folder / name)
    return folder
