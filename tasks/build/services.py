"""Plans a task's services: Debian's servers inside the sandbox, and other images beside it on its loopback."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ownbench.schemas.ci import Service, ServiceKind
from ownbench.tasks.build.databases import LOCAL_HOSTS, Server, as_port, servers_of
from ownbench.tasks.recipes.recipe import Recipe
from ownbench.tasks.sandbox.compose_file import MAIN, Sidecar

_PACKAGES = {
    ServiceKind.POSTGRESQL: ("postgresql",),
    ServiceKind.MYSQL: ("mariadb-client", "mariadb-server-core"),
    ServiceKind.REDIS: ("redis-server",),
}
# optional-packages.sh puts the installed server's release in place of PGVERSION.
_EXTENSIONS = {
    "postgis": ("postgresql-PGVERSION-postgis-3", "postgresql-PGVERSION-postgis-3-scripts"),
    "pgvector": ("postgresql-PGVERSION-pgvector",),
}


@dataclass(frozen=True)
class ServicePlan:
    """Says what a task installs and starts for its services, and at which names and ports they answer."""

    servers: tuple[Server, ...]
    sidecars: Mapping[str, Sidecar]
    hosts: tuple[str, ...]
    forwards: Mapping[int, int]
    """Maps each further port on localhost to the port on which a service listens."""
    warnings: tuple[str, ...]

    @property
    def started(self) -> list[Server]:
        """Returns the servers that the task starts, rather than the commands in the settings."""
        return [server for server in self.servers if server.services]

    @property
    def names(self) -> list[str]:
        return [*(server.kind.value for server in self.started), *self.sidecars]

    @property
    def packages(self) -> list[str]:
        return [name for server in self.started for name in _PACKAGES[server.kind]] + ["socat"] * bool(self.forwards)

    @property
    def optional_packages(self) -> list[str]:
        wanted = (names for word, names in _EXTENSIONS.items() if any(it.has_image(word) for it in self.servers))
        # From Debian 13, the programs that are named after MySQL have a package of their own.
        has_mysql = any(server.kind is ServiceKind.MYSQL for server in self.servers)
        return [name for names in wanted for name in names] + ["mariadb-client-compat"] * has_mysql


def plan_services(recipes: Sequence[Recipe], memory_mb: int) -> ServicePlan:
    """Plans the services of all of a task's projects. Each sidecar may use `memory_mb`, as the sandbox may."""
    services: list[Service] = []
    for service in (service for recipe in recipes for service in recipe.services):
        services += [service] * (service not in services)
    servers, others = servers_of(recipes), _by_name([service for service in services if service.kind is None])
    values = " ".join(value for recipe in recipes for value in recipe.env.values())
    sidecars = {
        name: Sidecar(
            image=service.image,
            environment=dict(service.env),
            command=service.command,
            expose=_awaited_ports(service, values),
            mem_limit=memory_mb * 2**20,
        )
        for name, service in others.items()
    }

    # Each is a port on localhost, with the port that serves it and the name of its service.
    wanted = [(port, it.ports[0], it.kind.value) for it in servers if it.services for port in it.ports]
    for name, service in others.items():
        wanted += [(port, port, name) for port in (*service.ports.values(), *sidecars[name].expose)]
        wanted += [(port, own, name) for port, own in service.ports.items()]
    claims: dict[int, tuple[int, str]] = {}
    warnings: dict[str, None] = {}
    for port, own, name in sorted(wanted, key=lambda claim: claim[0] != claim[1]):
        if (other := claims.setdefault(port, (own, name))[1]) != name:
            warnings[f"The services {other} and {name} both need port {port}, and only one can have it."] = None
    forwards = {port: own for port, (own, _) in sorted(claims.items()) if port != own}
    return ServicePlan(tuple(servers), sidecars, tuple(sorted(set(_hosts(services)))), forwards, tuple(warnings))


def _by_name(services: Sequence[Service]) -> dict[str, Service]:
    """Gives each service a distinct name that Compose accepts."""
    named: dict[str, Service] = {}
    for service in services:
        name = re.sub(r"[^a-z0-9]+", "-", service.name.lower()).strip("-") or "service"
        while name in named or name == MAIN:
            name += "-2"
        named[name] = service
    return named


def _hosts(services: Sequence[Service]) -> Iterator[str]:
    for host in (host for service in services for host in service.hosts):
        if host not in LOCAL_HOSTS and re.fullmatch(r"\w[\w.-]*", host, re.ASCII):
            yield host


def _awaited_ports(service: Service, values: str) -> tuple[int, ...]:
    """Returns the service's own ports that the project's variables name, or else all that it publishes."""
    addresses = [(host, port) for host, it in re.findall(r"([\w.-]+):(\d+)", values) if (port := as_port(it))]
    named = {port for host, port in addresses if host in service.hosts}
    named |= {service.ports[port] for host, port in addresses if host in LOCAL_HOSTS and port in service.ports}
    return tuple(sorted(named or set(service.ports.values())))
