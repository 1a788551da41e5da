"""Provides the sandboxes in which agents and tests run.

To add a kind of sandbox, write a `Provider` (provider.py) and a Harbor environment (environment.py), and list the
provider in `PROVIDERS`. Harbor's own cloud sandboxes need neither: see remote.py.
"""

from ownbench.schemas.records import SandboxKind
from ownbench.tasks.sandbox.docker.provider import DockerProvider
from ownbench.tasks.sandbox.local.provider import LocalProvider
from ownbench.tasks.sandbox.provider import Provider

PROVIDERS: dict[SandboxKind, Provider] = {SandboxKind.DOCKER: DockerProvider(), SandboxKind.LOCAL: LocalProvider()}
