import socket
import tarfile
import tracemalloc
from contextlib import closing

import pytest

from ownbench.tasks.sandbox import limits
from ownbench.tasks.sandbox.docker.container import Container, owned_by_root
from ownbench.tasks.sandbox.docker.tunnel import Tunnel
from support.machine import IMAGE, wait_for


@pytest.mark.parametrize(
    ("kind", "mode", "uploaded"),
    [(tarfile.REGTYPE, 0o600, 0o644), (tarfile.REGTYPE, 0o4700, 0o755), (tarfile.DIRTYPE, 0o777, 0o755)],
)
def test_an_upload_is_readable_by_all_and_writable_only_by_root(kind, mode, uploaded):
    member = tarfile.TarInfo("name")
    member.type, member.mode, member.uid, member.gid = kind, mode, 1000, 1000
    owned = owned_by_root(member)
    assert (owned.uid, owned.gid, owned.mode) == (0, 0, uploaded)


def leave_running(container, name, user="root", env=None):
    container.run(["bash", "-c", '(exec -a "$0" sleep 600) >/dev/null 2>&1 &', name], user, env=env)
    wait_for(lambda: name in programs_in(container), seconds=20)


def programs_in(container):
    listing = container.run(["bash", "-c", r"for file in /proc/[0-9]*/cmdline; do cat $file; echo; done"]).stdout
    return {line.partition("\0")[0] for line in listing.splitlines() if "\0" in line}


@pytest.mark.slow
@pytest.mark.usefixtures("docker")
@pytest.mark.parametrize(("user", "survivors"), [("root", {"helper"}), ("nobody", {"helper", "agent", "watch_disk"})])
def test_killing_a_users_processes_spares_the_container_its_helpers_and_the_relay(workspace, user, survivors):
    with (
        socket.create_server(("127.0.0.1", 0)) as gateway,
        Container(workspace.id, "test").running(IMAGE) as container,
        closing(Tunnel(container, port := gateway.getsockname()[1])),
    ):
        leave_running(container, "helper", env=container.helper_env)
        leave_running(container, "agent")
        leave_running(container, "watch_disk")  # a helper's name does not make a process a helper
        leave_running(container, "unprivileged", "nobody")
        container.kill_processes_of(user)
        assert programs_in(container) & {"helper", "agent", "watch_disk", "unprivileged"} == survivors

        container.run(["bash", "-c", f"echo hello >/dev/tcp/127.0.0.1/{port}"])
        gateway.settimeout(20)
        with gateway.accept()[0] as connection:
            assert connection.recv(100) == b"hello\n"


@pytest.mark.slow
@pytest.mark.usefixtures("docker")
def test_what_a_command_prints_is_not_all_held_in_memory(workspace):
    with Container(workspace.id, "test").running(IMAGE) as container:
        tracemalloc.start()
        try:
            done = container.run(["sh", "-c", "yes | head -c 100000000; echo end"])
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert (done.status, done.is_cut, done.stdout[-6:], peak < 60 * limits.MB) == (0, True, "y\nend\n", True)
