"""A Harbor environment on the Docker SDK: one container, with no network and no mounts."""

import asyncio
import contextlib
import io
import shutil
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from docker.errors import DockerException
from harbor.environments.base import ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities

from ownbench.tasks.sandbox.docker_provider import WORKSPACE_LABEL, engine, remove_container, task_image
from ownbench.tasks.sandbox.environment import LOG_FOLDERS, Sandbox
from ownbench.tasks.sandbox.threads import in_thread, to_the_end

MAX_PROCESSES = 4096


class DockerEnvironment(Sandbox[str]):
    _container: str = ""
    _lifeline: Any = None

    @staticmethod
    def type() -> str:
        return "ownbench-docker"

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        return EnvironmentCapabilities(disable_internet=True)

    def _build(self) -> str:
        return task_image(self.workspace, self.environment_dir)[0]

    def _start(self, built: str) -> None:
        api = engine().api
        memory = f"{self.task_env_config.memory_mb}m" if self.task_env_config.memory_mb else None
        limits = api.create_host_config(
            init=True,
            auto_remove=True,
            network_mode="none",
            mem_limit=memory,
            memswap_limit=memory,
            pids_limit=MAX_PROCESSES,
            security_opt=["no-new-privileges"],
        )
        labels = {WORKSPACE_LABEL: self.workspace.id, "ownbench.session": self.session_id}
        # `cat` ends when this process lets go of its input, so even a `kill -9` leaves no container behind.
        created = api.create_container(
            built, entrypoint=["cat"], stdin_open=True, host_config=limits, labels=labels, use_config_proxy=False
        )
        self._container = created["Id"]
        self._lifeline = api.attach_socket(self._container, params={"stdin": 1, "stream": 1})
        api.start(self._container)
        with self._uploading() as archive:
            for folder in LOG_FOLDERS:
                member = tarfile.TarInfo(folder)
                member.type, member.mode = tarfile.DIRTYPE, 0o755 if folder == "logs" else 0o777
                archive.addfile(member)

    async def stop(self, delete: bool) -> None:
        await to_the_end(self._stop)

    def _stop(self) -> None:
        try:
            if self._container:
                remove_container(self._container)
        finally:
            if self._lifeline is not None:
                # The SDK keeps the HTTP response, which owns the connection, on the socket.
                self._lifeline._response.close()
                self._lifeline = None

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        name = str(self._resolve_user(user) or "root")
        limit = ["timeout", "--signal=KILL", str(timeout_sec + 1)] if timeout_sec else []
        try:
            return await in_thread(self._exec, [*limit, "bash", "-c", command], name, cwd, self._merge_env(env))
        except asyncio.CancelledError:
            # An agent that is out of time must not go on working while its patch is collected.
            if name not in ("root", "0"):
                with contextlib.suppress(DockerException, OSError):
                    await in_thread(self._exec, ["bash", "-c", "kill -KILL -1"], name, None, None)
            raise

    def _exec(self, arguments: list[str], user: str, cwd: str | None, env: dict[str, str] | None) -> ExecResult:
        api = engine().api
        process = api.exec_create(self._container, arguments, user=user, workdir=cwd, environment=env)["Id"]
        stdout, stderr = (
            bytes(stream or b"").decode(errors="replace") for stream in api.exec_start(process, demux=True)
        )
        status = api.exec_inspect(process)["ExitCode"]
        return ExecResult(stdout=stdout, stderr=stderr, return_code=-1 if status is None else status)

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        await in_thread(self._upload, {Path(source_path): PurePosixPath(target_path)})

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        await in_thread(
            self._upload, {path: PurePosixPath(target_dir, path.name) for path in Path(source_dir).iterdir()}
        )

    def _upload(self, targets: dict[Path, PurePosixPath]) -> None:
        if targets:
            with self._uploading() as archive:
                for source, target in targets.items():
                    archive.add(source, str(target.relative_to("/")), filter=_owned_by_root)

    @contextlib.contextmanager
    def _uploading(self) -> Iterator[tarfile.TarFile]:
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w") as archive:
            yield archive
        engine().api.put_archive(self._container, "/", buffer.getvalue())

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        await in_thread(self._download, source_path, Path(target_path))

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        await in_thread(self._download, source_dir, Path(target_dir))

    def _download(self, source: str, target: Path) -> None:
        chunks, _ = engine().api.get_archive(self._container, source)
        with tempfile.TemporaryFile() as stored:
            stored.writelines(chunks)
            stored.seek(0)
            with tarfile.open(fileobj=stored) as archive:
                # Plain files only: a link made in the sandbox must not lead anywhere on the host.
                for member in archive:
                    inside = PurePosixPath(member.name).parts[1:]
                    if member.isfile() and ".." not in inside and (content := archive.extractfile(member)):
                        target.joinpath(*inside).parent.mkdir(parents=True, exist_ok=True)
                        with target.joinpath(*inside).open("wb") as file:
                            shutil.copyfileobj(content, file)


def _owned_by_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
    # Readable whatever the host's umask, since the agent's user runs the solution and the tests.
    mode = 0o755 if member.isdir() or member.mode & 0o100 else 0o644
    return member.replace(uid=0, gid=0, uname="root", gname="root", mode=mode)
