"""Finds the PostgreSQL roles and databases that a project's environment variables expect to exist."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import unquote

from ownbench.tasks.recipes.recipe import Recipe
from ownbench.tasks.task_folder import AGENT_USER

DEFAULT_PORT = 5432
_SERVER_PACKAGE = re.compile(r"postgresql(-\d+|-contrib)?(=.*)?")
_LOCAL_URL = re.compile(
    r"postgres(?:ql)?(?:\+\w+)?://(?:(?P<role>[^:@/]*)(?::[^@/]*)?@)?(?:localhost|127\.0\.0\.1|\[::1\])?"
    r"(?::(?P<port>\d+))?(?:/(?P<name>[^?]*))?(?:\?.*)?"
)


@dataclass(frozen=True)
class Database:
    """A database to create in the sandbox, with the role that owns it."""

    role: str
    name: str
    port: int


def databases_of(recipes: Sequence[Recipe]) -> list[Database]:
    """Returns the databases to create, if a recipe installs PostgreSQL. The server uses the first one's port."""
    if not any(_SERVER_PACKAGE.fullmatch(package) for recipe in recipes for package in recipe.packages):
        return []
    named = [database for recipe in recipes for database in _named_in(recipe.env)]
    return list(dict.fromkeys([*named, Database(AGENT_USER, AGENT_USER, DEFAULT_PORT)]))


def _named_in(env: Mapping[str, str]) -> Iterator[Database]:
    """Yields the databases that the variables name. As in libpq, `PG*` variables and the user's name fill gaps."""
    urls = [found.groupdict() for _, value in sorted(env.items()) if (found := _LOCAL_URL.fullmatch(value))]
    if env.keys() & {"PGUSER", "PGDATABASE", "PGPORT"}:
        urls.append({})
    for url in urls:
        role = unquote(url.get("role") or "") or env.get("PGUSER") or AGENT_USER
        port = url.get("port") or env.get("PGPORT", "")
        name = unquote(url.get("name") or "") or env.get("PGDATABASE") or role
        yield Database(role, name, int(port) if port.isdecimal() else DEFAULT_PORT)
