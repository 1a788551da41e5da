"""Lists the kinds of command that prepare tests, and those that are known not to."""

import posixpath
import re
from enum import Enum, auto

from ownbench.tasks.recipes.ci.databases import CLIENTS
from ownbench.tasks.recipes.ci.options import parse_options, program_of
from ownbench.tasks.recipes.ci.runners import tool_words
from ownbench.tasks.recipes.ci.trace import Command
from ownbench.tasks.recipes.ci.values import ROOT, is_known, name_parts


class Kind(Enum):
    """What a command is for. The value of a kind that is never taken is the reason."""

    FILES = auto()
    BUILD = auto()
    SCRIPT = auto()
    MIGRATION = auto()
    SQL = auto()
    ROUTINE = auto()
    """Installs, prints or cleans up. It is left out with no note."""
    PUBLISHES = "it deploys, publishes or uploads"
    CHECKS = "it only checks the code"
    WAITS = "it waits for a server or starts one"
    UNRESOLVED = "it cannot be resolved"
    OTHER = "it is not a kind of command that prepares tests"


_DJANGO = r"(manage\.py|django(-admin)?)"
_FLASK = r"flask( --app \S+)?"
# Each pattern matches the start of a command. The first match decides. A language limits it to projects in that one.
_PATTERNS = (
    (Kind.ROUTINE, "",
     r".* (--version|--help|-V)$|\S+ (version|-v)$|(pip[\d.]*|pipx|ensurepip|v(irtual)?env|rustup|nvm|corepack|pyenv"
     r"|conda|gem|uv|poetry|pdm|pipenv|hatch|bundle|composer)(?! (publish|push|upload))|setup\.py (install|develop)"
     r"|go (mod|get|install|env|list|clean|work)|go build(?!.* -o )|(playwright|cypress) install"
     r"|cargo (install|binstall|fetch|update|build|b|clean|tree|generate-lockfile)"
     r"|set|shopt|trap|ulimit|umask|exit|return|wait|break|continue|sleep|command|type|hash|ls|df|du|free|date|id"
     r"|whoami|printenv|nproc|head|tail|grep|sort|wc|tr|cut|awk|jq|tree|env|pg_isready|add-apt-repository|apt-key"
     r"|git (config|status|log|fetch|rev-parse|describe|submodule|show|branch)"),
    (Kind.MIGRATION, "python",
     rf"{_DJANGO} (migrate|migrate_schemas)|alembic( -[cnx] \S+| --config\S*( \S+)?)* upgrade"
     rf"|({_FLASK}|manage\.py) db upgrade|aerich upgrade|yoyo apply"),
    (Kind.MIGRATION, "javascript",
     r"prisma (migrate (deploy|dev|reset)|db push)|knex .*migrate:(latest|up)|db-migrate up|node-pg-migrate up"
     r"|sequelize(-cli)? db:(create|migrate)|typeorm\S* .*migration:run|drizzle-kit (migrate|push)"),
    (Kind.MIGRATION, "rust", r"(cargo )?sqlx (database (create|setup)|migrate run)|diesel (setup|migration run)"),
    (Kind.MIGRATION, "other", r"(rails|rake) db:\S+|mix ecto\.(create|migrate|setup)|artisan migrate"),
    (Kind.MIGRATION, "", r"(migrate|goose|dbmate) (.* )?up|tern migrate"),
    (Kind.PUBLISHES, "",
     r"twine|codecov|coveralls|goveralls|goreleaser|semantic-release|gh|glab|aws|gcloud|gsutil|az|kubectl|helm"
     r"|terraform|ansible\S*|ssh|scp|rsync .*:.*|fly(ctl)?|heroku|vercel|netlify|firebase|wrangler|serverless"
     r"|sentry-cli|mkdocs gh-deploy|(git|docker|podman|gem) (.* )?(--)?(push|login)|curl .*(-T|-F|--upload-file)"
     r"|(npm|pnpm|yarn|cargo|uv|poetry|pdm|hatch|flit|lerna|changeset|setup\.py) (.* )?(publish|upload)"),
    (Kind.CHECKS, "",
     r"ruff|flake8|pylint|pyflakes|pycodestyle|black|isort|mypy|(based)?pyright|ty|bandit|safety|pip-audit"
     r"|pre-commit|prek|codespell|(es|style|ox|yaml|markdown|go|dj)lint|golangci-lint|prettier|biome|standard|xo|tsd"
     r"|shellcheck|staticcheck|govulncheck|gofmt|goimports|go (vet|fmt)|cargo (fmt|clippy|check|doc|audit|deny)"
     rf"|(npm|pnpm|yarn) audit|git diff|alembic check|{_DJANGO} (check|makemessages)|.* (--check|--dry-run|--noEmit)"),
    (Kind.WAITS, "",
     rf"wait-?(for|on)\S*|dockerize|nc|uvicorn|gunicorn|celery|({_DJANGO}|{_FLASK}) (run(server\S*)?|wait\S*)"),
    (Kind.OTHER, "", rf"({_DJANGO}|{_FLASK}) ((db)?shell\S*|dumpdata|sendtestemail)"),
    (Kind.BUILD, "python",
     rf"{_DJANGO} (compile\S+|collectstatic)|pybabel compile|setup\.py (build_ext|compile_catalog)|cython(ize)?"
     r"|grpc_tools\.protoc"),
    (Kind.BUILD, "javascript",
     r"tsc|tsup|tsdown|babel|swc|esbuild|rollup|webpack|unbuild|(vite|nest) build|svelte-kit sync|nux[ti] prepare"
     r"|prisma generate|graphql-codegen"),
    (Kind.BUILD, "go", r"go (generate|build)|(sqlc|templ|buf) generate|mockgen|mockery|stringer|wire|swag init"),
    (Kind.BUILD, "", r"protoc|msgfmt"),
    (Kind.SCRIPT, "python", rf"({_DJANGO}|{_FLASK}) \w\S*"),
    (Kind.SCRIPT, "javascript", r"prisma db seed|knex seed:run|sequelize(-cli)? db:seed\S*"),
    (Kind.FILES, "", r"cp|mv|ln|mkdir|touch|chmod|sed"),
)  # fmt: skip
_COMPILED = [(kind, language, re.compile(rf"({pattern})(?!\S)")) for kind, language, pattern in _PATTERNS]
_WORDS = {
    Kind.PUBLISHES: {"deploy", "deployment", "publish", "release", "upload", "push", "notify", "announce", "bump"},
    Kind.CHECKS: {"lint", "linter", "linters", "linting", "check", "checks", "format", "fmt", "verify", "validate",
                  "typecheck", "mypy", "audit", "coverage", "docs", "benchmark", "bench"},
}  # fmt: skip
_SERVER_NAMES = {"serve", "server", "runserver", "wait", "worker", "watch", "wsgi", "asgi", "daemon"}
_PUBLISHING_CODE = re.compile(r"""\b(twine\W{1,4}upload|(git|docker)\W{1,4}push|(npm|cargo)\W{1,4}publish)\b""")


def kind_of(command: Command, language: str) -> Kind:
    words = tool_words(command.words)
    if not is_known(words[0]):
        return Kind.UNRESOLVED
    if words[0] in CLIENTS:
        return Kind.SQL
    line = " ".join(words)[:500]
    kind = next((kind for kind, only, pattern in _COMPILED if only in ("", language) and pattern.match(line)), None)
    script = _project_script(command, language) if kind is None else None
    if kind is not Kind.SCRIPT and script is None:
        return kind or Kind.OTHER
    names = " ".join(word for word in [script or "", *words[1:3]] if not word.startswith("-"))
    if script and _PUBLISHING_CODE.search(command.shell.read(script) or ""):
        return Kind.PUBLISHES
    if name_parts(posixpath.basename(names)) & _SERVER_NAMES:
        return Kind.WAITS
    return kind_by_name(names) or (Kind.MIGRATION if re.search(r"\bmigrat", names) else Kind.SCRIPT)


def kind_by_name(name: str) -> Kind | None:
    """Returns what the name of a step, a target or a script says that it is for, if that is not to prepare tests."""
    parts = name_parts(name)
    if ("push" in parts and parts & {"db", "database", "prisma", "schema"}) or {"migrate", "deploy"} <= parts:
        return None
    return next((kind for kind, words in _WORDS.items() if parts & words), None)


def _project_script(command: Command, language: str) -> str | None:
    """Returns the path of the repository's own program that a command runs with the project's toolchain."""
    shell, program = command.shell, program_of(command.words)
    match language, [program, *command.words[1:]]:
        case "python", ["python", "-m", module, *_]:
            stems = [f"{folder}{module.replace('.', '/')}" for folder in ("", "src/")]
            paths = [f"{stem}{end}" for stem in stems for end in (".py", "/__main__.py")]
        case "python", ["python", path, *_] if program_of([path]) != "setup.py":
            paths = [path]
        case "javascript", ["node" | "tsx" | "ts-node", *rest]:
            operands = parse_options(rest, "-r --require --import --loader -e --eval -p").operands[:1]
            paths = [f"{path}{end}" for path in operands for end in ("", ".js")]
        case "go", ["go", "run", *rest]:
            paths = parse_options(rest, "-tags").operands[:1]
        case _:
            return None
    found = shell.first_file(*paths)
    return posixpath.relpath(found, shell.cwd) if found and found.startswith(ROOT) else None
