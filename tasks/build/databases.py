"""Finds the users, databases and ports that a project expects of PostgreSQL, MariaDB and Redis."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import unquote

from ownbench.schemas.ci import Service, ServiceKind
from ownbench.tasks.recipes.recipe import Recipe
from ownbench.tasks.task_folder import AGENT_USER

POSTGRESQL, MYSQL, REDIS = ServiceKind.POSTGRESQL, ServiceKind.MYSQL, ServiceKind.REDIS
LOCAL_HOSTS = ("", "localhost", "127.0.0.1", "0.0.0.0", "[::1]")
_DEFAULT_PORTS = {POSTGRESQL: 5432, MYSQL: 3306, REDIS: 6379}
_SCHEMES = {POSTGRESQL: r"postgres(ql)?|postgis|p(g?)sql", MYSQL: r"mysql\w*|mariadb|trilogy", REDIS: r"redis|valkey"}
_OWN_WORDS = {POSTGRESQL: r"PG|POSTGRES|POSTGRESQL", MYSQL: r"MYSQL|MARIADB"}
_POSTGRESQL_PACKAGE = re.compile(r"postgresql(-\d+|-contrib)?(=.*)?")
_CREDENTIALS = r"(?:(?P<user>[^:@/]*)(?::(?P<password>[^/]*))?@)?"
_URL = re.compile(
    rf"(?:jdbc:)?(?P<scheme>\w+)(?:\+\w+)?://{_CREDENTIALS}(?P<host>\[::1\]|[\w.-]*)(?::(?P<port>\d*))?"
    r"(?:/(?P<database>[^?]*))?(?:\?.*)?"
)
_GO_MYSQL_ADDRESS = re.compile(
    rf"(?:mysql://)?{_CREDENTIALS}tcp\((?P<host>[\w.-]*)(?::(?P<port>\d+))?\)/(?P<database>[^?]*)(?:\?.*)?"
)
_LIBPQ_KEYWORDS = {"user": "user", "dbname": "database", "host": "host", "port": "port"}


@dataclass(frozen=True)
class Login:
    """How one client connects to a server. What it leaves unsaid is empty."""

    user: str = ""
    password: str = ""
    database: str = ""
    port: int | None = None


@dataclass(frozen=True)
class Server:
    """One of Debian's servers, which stands in for every service of its kind."""

    kind: ServiceKind
    services: tuple[Service, ...]
    """Empty for a server that only `packages` names, which the settings' own commands start."""
    ports: tuple[int, ...]
    """The server listens on the first, and the others are forwarded to it."""
    users: Mapping[str, str]
    """Maps each user to its password."""
    databases: Mapping[str, str]
    """Maps each database to its owner."""

    def has_image(self, word: str) -> bool:
        """Returns whether a word, such as `postgis`, is in the name of an image that this server stands in for."""
        return any(word in service.image for service in self.services)


def servers_of(recipes: Sequence[Recipe]) -> list[Server]:
    """Returns a server for each kind of service in the recipes, and for PostgreSQL if it is among their packages."""
    has_package = any(_POSTGRESQL_PACKAGE.fullmatch(package) for recipe in recipes for package in recipe.packages)
    by_kind = {kind: [it for recipe in recipes for it in recipe.services if it.kind is kind] for kind in ServiceKind}
    return [
        _server(kind, services, recipes)
        for kind, services in by_kind.items()
        if services or (kind is POSTGRESQL and has_package)
    ]


def _server(kind: ServiceKind, services: Sequence[Service], recipes: Sequence[Recipe]) -> Server:
    hosts = {*LOCAL_HOSTS, *(host for service in services for host in service.hosts)}
    logins = [login for recipe in recipes for login in _in_addresses(kind, recipe.env, hosts)]
    logins += [login for service in services for login in _of_image(kind, service)]
    logins += [login for recipe in recipes for login in _in_variables(kind, recipe.env)]
    logins += [Login(AGENT_USER, database=AGENT_USER)] if kind is POSTGRESQL else []
    published = [port for service in services for pair in service.ports.items() for port in reversed(pair)]
    ports = [login.port for login in logins if login.port] + published or [_DEFAULT_PORTS[kind]]

    users: dict[str, str] = {}
    databases: dict[str, str] = {}
    for login in (it for it in logins if f"{it.user}{it.password}{it.database}".isprintable()):
        if login.user:
            users[login.user] = users.get(login.user) or login.password
        if login.database and kind is not REDIS:
            databases.setdefault(login.database, login.user)
    steps = "\n".join(command for recipe in recipes for command in recipe.prepare)
    if kind is POSTGRESQL:
        # A step that creates a role or a database would fail if that were already there.
        users = {name: "" for name in users if name not in _created(steps, "createuser", "USER|ROLE")}
        made = _created(steps, "createdb", "DATABASE")
        databases = {name: it if it in users else "postgres" for name, it in databases.items() if name not in made}
    elif kind is MYSQL:
        # A server that accepts any password refuses GRANT, and the grader then drops that whole step.
        databases = dict.fromkeys([*databases, *_created(steps, "", "DATABASE")], "")
    return Server(kind, tuple(services), tuple(dict.fromkeys(ports)), users, databases)


def _in_addresses(kind: ServiceKind, env: Mapping[str, str], hosts: set[str]) -> Iterator[Login]:
    """Yields the logins in URLs and connection strings. As in libpq, `PG*` and the user's name fill gaps."""
    found = [parts for _, value in sorted(env.items()) if (parts := _address(kind, value)) is not None]
    if kind is POSTGRESQL and env.keys() & {"PGUSER", "PGDATABASE", "PGPORT"}:
        found.append({})
    for parts in found:
        if parts.get("host", "") not in hosts:
            continue
        user, password, database, port = (parts.get(name, "") for name in ("user", "password", "database", "port"))
        if kind is POSTGRESQL:
            user = user or env.get("PGUSER") or AGENT_USER
            database, port = database or env.get("PGDATABASE") or user, port or env.get("PGPORT", "")
        elif kind is REDIS and password:
            user = user or "default"
        yield Login(user, password, database, as_port(port) or _DEFAULT_PORTS[kind])


def _address(kind: ServiceKind, value: str) -> dict[str, str] | None:
    if (url := _URL.fullmatch(value)) and re.fullmatch(_SCHEMES[kind], url["scheme"]):
        return {name: unquote(part) for name, part in url.groupdict("").items()}
    if kind is MYSQL and (address := _GO_MYSQL_ADDRESS.fullmatch(value)):
        return address.groupdict("")
    pairs = dict(re.findall(r"(?<!\S)(\w+)='?([^\s']*)", value))
    if kind is POSTGRESQL and "dbname" in pairs:
        return {part: pairs[keyword] for keyword, part in _LIBPQ_KEYWORDS.items() if keyword in pairs}
    return None


def _of_image(kind: ServiceKind, service: Service) -> Iterator[Login]:
    """Yields the logins that the official image, or Bitnami's, would set up from the service's variables."""

    def value(*endings: str) -> str:
        names = (f"{word}_{ending}" for ending in endings for word in _OWN_WORDS[kind].split("|"))
        return next(filter(None, map(service.env.get, names)), "")

    port = None if service.ports else _DEFAULT_PORTS[kind]
    if kind is POSTGRESQL:
        user = value("USER", "USERNAME") or "postgres"
        yield Login(user, database=value("DB", "DATABASE") or user, port=port)
    elif kind is MYSQL:
        yield Login("root", value("ROOT_PASSWORD"), value("DATABASE"), port)
        yield Login(value("USER"), value("PASSWORD"))
    else:
        yield Login("default", _redis_password(service), port=port)


def _redis_password(service: Service) -> str:
    if found := re.search(r"""--requirepass[ =]+["']?([^\s"';]+)""", " ".join(service.command)):
        return re.sub(r"\$\{?(\w+)\}?", lambda name: service.env.get(name[1], name[0]), found[1])
    # The official image ignores this variable.
    return service.env.get("REDIS_PASSWORD", "") if "bitnami" in service.image else ""


def _in_variables(kind: ServiceKind, env: Mapping[str, str]) -> Iterator[Login]:
    """Yields the logins in groups of variables such as `DB_USER`, `DB_PASSWORD` and `DB_NAME`."""
    if kind is REDIS:
        return
    pattern = rf"((?:\w+?_)??(?:DB|DATABASE|SQL|{_OWN_WORDS[kind]})_(?:\w+?_)??)(?:USER(?:NAME)?|NAME|DB|DATABASE)"
    for prefix in sorted({found[1] for name in env if (found := re.fullmatch(pattern, name))}):
        user, password, database = (
            next(filter(None, (env.get(prefix + ending) for ending in endings)), "")
            for endings in (("USER", "USERNAME"), ("PASSWORD", "PASS", "PWD"), ("NAME", "DB", "DATABASE"))
        )
        # For SQLite, the name is that of a file.
        yield Login(user, password, database if re.fullmatch(r"[\w-]+", database) else "")


def _created(steps: str, program: str, nouns: str) -> list[str]:
    """Returns the names that shell commands give to `CREATE`, and the words that they give to a program."""
    names: list[str] = re.findall(rf"""(?i)\bCREATE\s+(?:{nouns})\s+(?:IF NOT EXISTS\s+)?[\\"'`]*(\w[\w-]*)""", steps)
    for arguments in re.findall(rf"\b{program}\s([^\n;&|)]*)", steps) if program else ():
        names += re.sub(r"""["']|(?<!\S)(-[UOThp]|--username|--owner)[ =]+\S+""", "", arguments).split()
    return names


def as_port(text: str) -> int | None:
    return int(text) if re.fullmatch("[0-9]{1,5}", text) and 0 < int(text) < 2**16 else None
