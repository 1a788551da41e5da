import os
import socket
import tempfile

import pytest

from ownbench.schemas.errors import SandboxUnavailableError
from ownbench.tasks.sandbox.docker.provider import DockerProvider

NOBODY = 65_534


def test_a_user_who_may_not_open_the_engines_socket_is_told_to_join_the_docker_group(monkeypatch):
    user = os.geteuid()
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as engine:
        engine.bind(path := f"{folder}/docker.sock")
        os.chmod(path, 0)  # noqa: PTH101
        monkeypatch.setenv("DOCKER_HOST", f"unix://{path}")
        monkeypatch.setenv("DOCKER_CONFIG", "/nonexistent")
        monkeypatch.setenv("HOME", "/nonexistent")
        os.seteuid(user or NOBODY)  # root may open any socket
        try:
            with pytest.raises(SandboxUnavailableError, match="refuses this user") as raised:
                DockerProvider().check()
        finally:
            os.seteuid(user)
    assert "`docker` group" in raised.value.fix
