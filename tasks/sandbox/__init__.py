"""Where code runs. A kind of sandbox is a provider, a Harbor environment and an entry in `PROVIDERS`."""

from ownbench.schemas.records import SandboxKind
from ownbench.tasks.sandbox.docker.provider import DockerProvider
from ownbench.tasks.sandbox.local.provider import LocalProvider
from ownbench.tasks.sandbox.provider import Provider

PROVIDERS: dict[SandboxKind, Provider] = {SandboxKind.DOCKER: DockerProvider(), SandboxKind.LOCAL: LocalProvider()}
