"""One container, sealed unless it is given a network, which ends when this process does."""

import contextlib
import tarfile
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, cast

from ownbench.tasks.sandbox.docker.provider import WORKSPACE_LABEL, engine, remove_container
from ownbench.tasks.sandbox.limits import Excerpt

MAX_PROCESSES = 4096
SEALED = "none"
IN_MEMORY_BYTES = 16 * 2**20


@dataclass(frozen=True)
class ExecOutput:
    status: int
    stdout: str
    stderr: str
    is_cut: bool = False


@dataclass
class Container:
    workspace_id: str
    purpose: str
    network: str = SEALED
    memory_mb: int | None = None
    binds: list[str] = field(default_factory=list)
    id: str = ""
    _lifeline: Any = None

    def start(self, image: str) -> None:
        api = engine().api
        memory = f"{self.memory_mb}m" if self.memory_mb else None
        limits = api.create_host_config(
            init=True,
            auto_remove=True,
            network_mode=self.network,
            binds=self.binds,
            mem_limit=memory,
            memswap_limit=memory,
            pids_limit=MAX_PROCESSES,
            security_opt=["no-new-privileges"],
        )
        labels = {WORKSPACE_LABEL: self.workspace_id, "ownbench.session": self.purpose}
        # `cat` ends when this process lets go of its input, so even a `kill -9` leaves no container behind.
        created = api.create_container(
            image, entrypoint=["cat"], stdin_open=True, host_config=limits, labels=labels, use_config_proxy=False
        )
        self.id = created["Id"]
        self._lifeline = api.attach_socket(self.id, params={"stdin": 1, "stream": 1})
        api.start(self.id)

    def stop(self) -> None:
        try:
            if self.id:
                remove_container(self.id)
        finally:
            if self._lifeline is not None:
                # The SDK keeps the HTTP response, which owns the connection, on the socket.
                self._lifeline._response.close()
                self._lifeline = None

    @contextlib.contextmanager
    def running(self, image: str) -> Iterator[Self]:
        try:
            self.start(image)
            yield self
        finally:
            self.stop()

    def run(
        self, arguments: Sequence[str], user: str = "root", cwd: str | None = None, env: Mapping[str, str] | None = None
    ) -> ExecOutput:
        api = engine().api
        process = api.exec_create(self.id, list(arguments), user=user, workdir=cwd, environment=dict(env or {}))["Id"]
        stdout, stderr = Excerpt(), Excerpt()
        frames = cast(Any, api.exec_start(process, stream=True, demux=True))
        with contextlib.closing(frames._response):
            for output, errors in frames:
                stdout.add(output or b"")
                stderr.add(errors or b"")
        status = api.exec_inspect(process)["ExitCode"]
        return ExecOutput(-1 if status is None else status, str(stdout), str(stderr), stdout.is_cut or stderr.is_cut)

    @contextlib.contextmanager
    def uploading(self, folder: str = "/") -> Iterator[tarfile.TarFile]:
        with tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES) as buffer:
            with tarfile.open(fileobj=buffer, mode="w") as archive:
                yield archive
            buffer.seek(0)
            engine().api.put_archive(self.id, folder, iter(lambda: buffer.read(2**20), b""))


def owned_by_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
    # Readable whatever the host's umask, since the agent's user runs the solution and the tests.
    mode = 0o755 if member.isdir() or member.mode & 0o100 else 0o644
    return member.replace(uid=0, gid=0, uname="root", gname="root", mode=mode, deep=False)
