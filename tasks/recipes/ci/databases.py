"""Rewrites commands of database clients, so that an ordinary user can run them against the sandbox's servers."""

import re
from collections.abc import Sequence

from ownbench.schemas.ci import Service, ServiceKind
from ownbench.tasks.recipes.ci.options import parse_options, program_of
from ownbench.tasks.recipes.ci.trace import Command, Shell
from ownbench.tasks.recipes.ci.variables import is_local

CLIENTS = {
    **dict.fromkeys(("psql", "createdb", "createuser"), ServiceKind.POSTGRESQL),
    **dict.fromkeys(("mysql", "mariadb", "mysqladmin"), ServiceKind.MYSQL),
}
# The options that are kept. Those that choose the connection are replaced, and any other is dropped.
_VALUED = {
    "psql": "-c --command -f --file -d --dbname -v --set",
    "createdb": "-O --owner -E --encoding -T --template -l --locale --lc-collate --lc-ctype",
    "createuser": "-g --role",
    "mysql": "-e --execute -D --database --default-character-set",
}
_ROLE_FLAGS = re.compile(r"-[sdrlSDRi]+|--(no-)?(superuser|createdb|createrole|login|replication)")
_REACHES_THE_MACHINE = re.compile(
    r"\\[!|]|\\(o|out|w|g|copy|i|ir|setenv|e|T|P)\b|\\(set|echo)\b[^`\n]{0,200}`|\bprogram\b\s*'"
    r"|\b(out|dump)file\b|\bcopy\b[^;]{0,200}\bto\s+'"
    r"|(^|;)[ \t]*(system|tee|pager|source)\s|\balter\s+system\b|\blo_export\b",
    re.IGNORECASE | re.MULTILINE,
)


class RefusedError(Exception):
    """A command is not taken. The message is the reason, as a clause that can follow "because"."""


def client_command(command: Command, services: Sequence[Service]) -> list[str]:
    """Returns the command as the server's superuser on localhost, with no password."""
    program, shell = program_of(command.words), command.shell
    kind = CLIENTS[program]
    is_postgres = kind is ServiceKind.POSTGRESQL
    valued = _VALUED.get(program, _VALUED["mysql"])
    connection = "-h --host -U --username -p --port" if is_postgres else "-h --host -u --user -P --port --protocol -S"
    arguments = [word for word in command.words[1:] if is_postgres or not re.match(r"-p|--password", word)]
    options = parse_options(arguments, f"{valued} {connection} -o --output", anywhere=True)
    host = options.last("-h --host", shell.env.get("PGHOST" if is_postgres else "MYSQL_HOST", ""))
    servers = [it for it in services if it.kind is kind and (is_local(host, it.hosts) or host.startswith("/"))]
    if not servers:
        raise RefusedError("the job does not start the server that it talks to")
    kept = [pair for pair in options.pairs if pair[0] in valued.split() or _is_role_flag(program, pair[0])]
    _check_statements([value for _, value in kept], [*options.all("-f --file"), shell.stdin_file or ""], shell)
    rest = [word for name, value in kept for word in ([name, value] if name in valued.split() else [name])]
    port = options.last("-p --port" if is_postgres else "-P --port")
    server = next((it for it in servers if port in map(str, it.ports)), servers[0])
    port = port if port in map(str, server.ports) else next(map(str, server.ports), "")
    if is_postgres:
        # Any further operand of psql is a user's name.
        database = [word for word in options.operands[:1] if "=" not in word]
        user = options.last("-U --username", shell.env.get("PGUSER", "postgres"))
        if program == "psql" and not database and not options.has("-d --dbname"):
            database = [shell.env.get("PGDATABASE", user)]
        login = ["-h", "localhost", *(["-p", port] if port not in ("", "5432") else [])]
        return [program, *login, "-U", server.env.get("POSTGRES_USER") or "postgres", *rest, *database]
    if program == "mysqladmin" and options.operands[:1] != ["create"]:
        raise RefusedError("it only waits for the server or changes its settings")
    login = ["-h", "127.0.0.1", *(["-P", port] if port not in ("", "3306") else []), "-u", "root"]
    return [program.replace("mariadb", "mysql"), *login, *rest, *options.operands]


def _is_role_flag(program: str, name: str) -> bool:
    return program == "createuser" and bool(_ROLE_FLAGS.fullmatch(name))


def _check_statements(statements: list[str], paths: list[str], shell: Shell) -> None:
    files = [shell.read(path) for path in paths if path not in ("", "-")]
    if None in files:
        raise RefusedError("its SQL file is not in the repository, or is too large to check")
    if any(_REACHES_THE_MACHINE.search(sql or "") for sql in [*statements, *files, shell.stdin]):
        raise RefusedError("its SQL runs programs or writes files")
