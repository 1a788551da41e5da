"""Implements a Harbor environment with the Docker SDK."""

import asyncio
import contextlib
import tarfile
from collections import deque
from collections.abc import Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from docker.errors import DockerException
from harbor.environments.base import EnvironmentPath, ExecResult, SandboxBuildFailedError
from harbor.environments.capabilities import EnvironmentCapabilities

from ownbench.schemas.errors import DiskFullError
from ownbench.tasks.runtime.streams import stream_of
from ownbench.tasks.runtime.threads import in_thread, in_thread_shielded
from ownbench.tasks.sandbox.compose_file import HOSTNAME, ComposeFile
from ownbench.tasks.sandbox.docker import early_start
from ownbench.tasks.sandbox.docker.container import NO_NETWORK, ROOT, Container, owned_by_root
from ownbench.tasks.sandbox.docker.provider import engine, pulled_services, task_image
from ownbench.tasks.sandbox.docker.sidecars import Sidecars
from ownbench.tasks.sandbox.environment import LOG_FOLDERS, Sandbox
from ownbench.tasks.sandbox.hide_secrets import without_secrets
from ownbench.tasks.sandbox.limits import MB, Download, disk_bytes, output_was_cut
from ownbench.tasks.sandbox.provider import EnvironmentBuildError
from ownbench.tasks.task_folder import AGENT_USER, TaskFolder

WATCH_DISK = Path(__file__).with_name("watch_disk.sh").read_text(encoding="utf-8")
# The disk watcher starts this late, so that a quick trial does not pay for it.
UNWATCHED_SECONDS = 2
SLACK_BYTES = 200 * MB
POLL_SECONDS = 0.25
# Harbor runs these just before the grader. In a fresh sandbox all three go as one command, which shortens each trial.
BEFORE_THE_GRADER = ("rm -f -- /logs/verifier/reward.txt /logs/verifier/reward.json", "chmod +x /tests/test.sh")


class DockerEnvironment(Sandbox[str]):
    """Runs a task in one container, which has no network and none of the host's folders, beside its services."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.container = Container(self.workspace.id, self.session_id, memory_mb=self.task_env_config.memory_mb)
        self._services, self._sidecars = ComposeFile(), Sidecars(self.container)
        self._was_short_of_disk = False
        self.image: str | None = None
        """An image to start instead of the task's own."""
        self.programs: list[str] = []
        """The paths of programs in the container to link into /usr/local/bin."""
        self._disk_bytes = disk_bytes(self.task_env_config.storage_mb)
        self._watcher: asyncio.Task[None] | None = None
        self._users: set[str] = set()
        self._is_unused = True
        self._held_back: list[str] = []

    @staticmethod
    def type() -> str:
        return "ownbench-docker"

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        return EnvironmentCapabilities(disable_internet=True)

    def _validate_definition(self) -> None:
        """Accepts any environment, since building its Dockerfile reports any problem."""

    def _build(self) -> str:
        # A container that has a network only installs an agent, and its services would be open to that network.
        if self.container.network == NO_NETWORK:
            self._services = pulled_services(self.environment_dir)
        return self.image or task_image(self.workspace, self.environment_dir)[0]

    def _start(self, built: str) -> None:
        if not self.container.id:
            self.container.hosts = (HOSTNAME, *self._services.hosts) if self._services.sidecars else ()
            self.container.start(built)
        self._sidecars.start(self._services.sidecars, built)
        with self.container.uploading() as archive:
            for folder in LOG_FOLDERS:
                member = tarfile.TarInfo(folder)
                member.type, member.mode = tarfile.DIRTYPE, 0o755 if folder == "logs" else 0o777
                archive.addfile(member)
            for program in self.programs:
                member = tarfile.TarInfo(f"usr/local/bin/{PurePosixPath(program).name}")
                member.type, member.linkname = tarfile.SYMTYPE, program
                archive.addfile(member)

    async def start(self, force_build: bool) -> None:
        if running := await early_start.take(self.trial_paths.trial_dir, self._definition):
            self.container, self._sidecars = running, Sidecars(running)
        try:
            await super().start(force_build)
            while self._services.sidecars and not await in_thread(self._sidecars.are_ready):
                await asyncio.sleep(POLL_SECONDS)
        except EnvironmentBuildError as error:
            raise SandboxBuildFailedError(error.summary) from error
        self._watcher = asyncio.create_task(self._watch_disk())

    @property
    def _definition(self) -> early_start.Definition:
        return early_start.Definition(self.environment_dir, self.task_env_config.memory_mb)

    def start_verifier_early(self) -> None:
        """Starts the container of this trial's verifier. It has the task's own image, without the agent's program."""
        if self._is_native:
            folder, own = self.trial_paths.trial_dir, self.container
            fresh = Container(own.workspace_id, f"{folder.name}__verifier", memory_mb=own.memory_mb, hosts=own.hosts)
            early_start.start(folder, self._definition, fresh, self.workspace)

    async def _watch_disk(self) -> None:
        """Kills the agent's or the tests' processes whenever the sandbox has written too much."""
        await asyncio.sleep(UNWATCHED_SECONDS)
        command, slack = ["sh", "-c", WATCH_DISK, "watch_disk", str(self._disk_bytes)], ""
        run = partial(self.container.run, env=self.container.helper_env)
        with contextlib.suppress(DockerException, OSError):
            while (reached := (await in_thread(run, [*command, slack])).stdout.strip()).isdecimal():
                if int(reached) == self._disk_bytes:
                    limit = f"{self._disk_bytes // MB:,} MB"
                    self._note_limits([f"the sandbox was stopped for writing over the limit of {limit}"])
                else:
                    self._was_short_of_disk = True
                for user in (AGENT_USER,) if self._is_native else tuple(self._users):
                    await self.end_processes_of(user)
                slack = str(SLACK_BYTES)  # leave room to collect the agent's patch

    @property
    def _is_native(self) -> bool:
        return TaskFolder(self.environment_dir.parent).is_native

    async def stop(self, delete: bool) -> None:
        if self._watcher:
            self._watcher.cancel()
        await in_thread_shielded(self._remove)

    def _remove(self) -> None:
        try:
            self._sidecars.stop()
        finally:
            self.container.stop()

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        if command in BEFORE_THE_GRADER and self._is_native and not self._users and self.default_user is None:
            self._held_back.append(command)
            return ExecResult(return_code=0)
        command, self._held_back = " && ".join([*self._held_back, command]), []
        name = str(self._resolve_user(user) or "root")
        self._users.add(name)
        self._is_unused = False
        limit = ["timeout", "--signal=KILL", str(timeout_sec + 1)] if timeout_sec else []
        workdir, variables = cwd or self.task_env_config.workdir, without_secrets(self._merge_env(env) or {})
        try:
            done = await in_thread(self.container.run, [*limit, "bash", "-c", command], name, workdir, variables)
        except asyncio.CancelledError:
            # An agent that is out of time must not go on working while its patch is collected.
            if name not in ROOT or not self._is_native:
                await self.end_processes_of(name)
            raise
        if self._was_short_of_disk:
            # A full disk is not the agent's fault, so work that was stopped because of it must not be graded.
            raise DiskFullError.at("Docker's containers")
        if done.is_cut:
            self._note_limits([output_was_cut("a command's output")])
        return ExecResult(stdout=done.stdout, stderr=done.stderr, return_code=done.status)

    async def empty_dirs(self, dirs: Sequence[EnvironmentPath], *, chmod: bool = True) -> ExecResult | None:
        """Empties folders. The log folders of a sandbox that has just started need no command for that."""
        if self._is_unused and all(map(self._is_own_folder, dirs)):
            return None
        return await super().empty_dirs(dirs, chmod=chmod)

    async def is_dir(self, path: str, user: str | int | None = None) -> bool:
        return self._is_own_folder(path) or await super().is_dir(path, user)

    def _is_own_folder(self, path: EnvironmentPath) -> bool:
        """Tells whether a path is a log folder that was made empty at the start, and that only root could remove."""
        return self._is_native and str(path).strip("/") in LOG_FOLDERS[1:]

    async def end_processes_of(self, user: str) -> None:
        """Kills a user's processes. It ignores Docker's errors, since the container may already be gone."""
        with contextlib.suppress(DockerException, OSError):
            await in_thread(self.container.kill_processes_of, user)

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        await in_thread(self._upload, {Path(source_path): PurePosixPath(target_path)})

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        targets = {path: PurePosixPath(target_dir, path.name) for path in Path(source_dir).iterdir()}
        await in_thread(self._upload, targets)

    def _upload(self, targets: dict[Path, PurePosixPath]) -> None:
        if targets:
            self._is_unused = False
            with self.container.uploading() as archive:
                for source, target in targets.items():
                    archive.add(source, str(target.relative_to("/")), filter=owned_by_root)

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        await in_thread(self._download, source_path, Path(target_path))

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        await in_thread(self._download, source_dir, Path(target_dir))

    def _download(self, source: str, target: Path) -> None:
        self.container.send_uploads()
        chunks, _ = engine().api.get_archive(self.container.id, source)
        download = Download(source, target)
        with tarfile.open(fileobj=stream_of(chunks), mode="r|", bufsize=2**16) as archive:
            # Only plain files are copied, since a link made in the sandbox could lead anywhere on the host.
            while member := archive.next():
                inside = PurePosixPath(member.name).parts[1:]
                if member.isfile() and ".." not in inside and (content := archive.extractfile(member)):
                    download.store(inside, member.size, content)
                archive.members.clear()  # type: ignore[attr-defined]  # or tarfile keeps every entry
        deque(chunks, maxlen=0)  # reading to the end frees the connection
        self._note_limits(download.limits_reached)
