"""Provides a stand-in for Harbor's cloud sandboxes."""

from typing import ClassVar

from harbor.environments.base import BaseEnvironment
from harbor.environments.capabilities import EnvironmentCapabilities

from ownbench.tasks.sandbox.docker.environment import DockerEnvironment


class Cloud(BaseEnvironment):
    """Imitates a cloud sandbox with a container on the host's network, which ownbench does not recognise as its own."""

    can_seal = True
    policies: ClassVar[list] = []
    """The network policy that each sandbox was given. None is enforced."""

    def __init__(self, *args, workspace, **kwargs):
        super().__init__(*args, **kwargs)
        self.policies.append(self.network_policy)
        plain = ("environment_dir", "environment_name", "session_id", "trial_paths", "task_env_config")
        self._inner = DockerEnvironment(workspace=workspace, **{name: kwargs[name] for name in plain})
        self._inner.container.network = "host"

    @staticmethod
    def type():
        return "daytona"

    @property
    def capabilities(self):
        abilities = ("disable_internet", "network_allowlist", "network_allowlist_ipv4_addresses")
        return EnvironmentCapabilities(**dict.fromkeys(abilities, self.can_seal))

    def _validate_definition(self):
        pass

    async def start(self, force_build):
        await self._inner.start(force_build)
        await self._inner.exec("rmdir /logs/remote")

    async def stop(self, delete):
        await self._inner.stop(delete)

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        return await self._inner.exec(command, cwd, self._merge_env(env), timeout_sec, self._resolve_user(user))

    async def upload_file(self, source_path, target_path):
        await self._inner.upload_file(source_path, target_path)

    async def upload_dir(self, source_dir, target_dir):
        await self._inner.upload_dir(source_dir, target_dir)

    async def download_file(self, source_path, target_path):
        await self._inner.download_file(source_path, target_path)

    async def download_dir(self, source_dir, target_dir):
        await self._inner.download_dir(source_dir, target_dir)
