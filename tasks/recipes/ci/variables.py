"""Chooses which of a job's variables a sandbox may have."""

import re
from collections.abc import Collection, Mapping

from ownbench.tasks.recipes.ci.matrix import INTERPRETER
from ownbench.tasks.recipes.ci.trace import Shell, quoted, skipped
from ownbench.tasks.recipes.ci.values import ROOT, SECRET, UNKNOWN, VARIABLE_NAME, is_within

TREE = "$OWNBENCH_ROOT/repo"
LOCAL_HOSTS = ("", "localhost", "127.0.0.1", "0.0.0.0", "::1", "[::1]")
_NOT_FOR_TESTS = re.compile(
    # The shell, the loader and the sandbox
    r"PATH|HOME|USER|LOGNAME|SHELL(OPTS)?|PWD|OLDPWD|IFS|CDPATH|PS\d|PROMPT_COMMAND|BASH.*|TERM|DISPLAY|TMP(DIR)?|TEMP"
    r"|LANG(UAGE)?|LC_.*|LD_(?!LIBRARY_PATH).*|DYLD_.*|XDG_.*|OWNBENCH.*|SSH_.*|GIT_.*|(HTTPS?|ALL|NO)_PROXY"
    r"|SSL_CERT_.*|.*_CA_(BUNDLE|CERTS)|PGDATA|DEBIAN_FRONTEND|MAKE(FLAGS|LEVEL)|CC|CXX"
    # Installers and toolchains, which the recipes set up
    r"|(PIP|PIPX|PIPENV|UV|POETRY|PDM|HATCH|CONDA|PYENV|TOX|NOX|NPM|YARN|PNPM|COREPACK|NVM|HUSKY|TURBO|NX|CARGO|RUSTUP"
    r"|RUSTC|S?CCACHE|NEXTEST|PRE_COMMIT|DOCKER|COMPOSE|BUILDKIT|BUILDX|SETUPTOOLS)(_.*)?|TOXENV|VIRTUAL_?ENV.*|VENV.*"
    r"|PYTHON(?!PATH$|WARNINGS$).*|PYTEST_(ADDOPTS|XDIST.*)|RUST(DOCFLAGS|_BACKTRACE)|MIRIFLAGS|MSRV"
    r"|GO(PATH|ROOT|BIN|PROXY|FLAGS|OS|ARCH|ARM|(MOD)?CACHE|TOOLCHAIN|WORK|(NO)?SUMDB|NOPROXY|PRIVATE|111MODULE)"
    r"|((DEFAULT|MAIN|MIN|LATEST)_)?(PY(THON)?|NODE|GO(LANG)?|RUST)(_\w+)?_VERSION|DEFAULT_(PYTHON|NODE|GO)|OS"
    # CI itself, coverage and colours
    r"|CI|CI_.*|GITHUB_(TOKEN|ACTIONS?|SHA|REF.*|CONTEXT|PAT)|GH_TOKEN|GITLAB_(CI|TOKEN)|RUNNER_.*|ACTIONS_.*|FF_[A-Z_]+"
    r"|(COVERAGE|COVERALLS|CODECOV|CODACY|SONAR|TWINE|PYPI|COV)(_.*)?|CC_TEST_REPORTER_ID|NODE_(AUTH_TOKEN|V8_COVERAGE)"
    r"|LLVM_PROFILE_FILE|(.*_)?(FORCE_COLOU?R|NO_COLOU?R|CLICOLOR(_FORCE)?)|PY_COLORS|COLUMNS",
    re.IGNORECASE,
)
_SEARCH_PATH = re.compile(r"(PYTHON|NODE_|LD_LIBRARY_|MYPY|PKG_CONFIG_)PATH")
_TOKEN = re.compile(
    r"\b(gh[pousr]_\w{30}|github_pat_\w{30}|glpat-[\w-]{20}|xox[abp]-\d{6}|[sr]k_live_\w{20}|pypi-AgE|npm_\w{36}"
    r"|sk-(ant|proj)-[\w-]{30})"
)
_URL = re.compile(r"(?<![\w+.-])([\w+.-]++)://(?:([^/\s]*)@)?(\[[^\]\s]*\]|[^/\s:?#,;'\"]*)")
_DATABASE = re.compile(r"postgres|postgis|psql|pgsql|mysql|mariadb|redis|mongo|amqp", re.IGNORECASE)
_DATABASE_HOST = re.compile(r"(.*_)?(DB|DATABASE|POSTGRES(QL)?|PG|MYSQL|MARIADB|SQL|REDIS)_?(HOST(NAME|ADDR)?|SERVER)")
_NAMES_A_PATH = re.compile(r".*(DIR(ECTORY)?|FOLDER|FILE|HOME|(MEDIA|STATIC|DATA)_ROOT)")
_SYSTEM_PATH = re.compile(r"(sqlite\w*:///)?/(var|opt|usr|home|root|etc|srv|mnt|run|data|workspace|builds|cache)(/|$)")


def usable_variables(shell: Shell, hosts: Collection[str]) -> tuple[dict[str, str], list[str]]:
    """Returns the exported variables that tests may have, and a sentence for each that is withheld for a reason."""
    env = {}
    for name, value in shell.env.items():
        if _SEARCH_PATH.fullmatch(name):
            value = ":".join(dict.fromkeys(filter(is_within, map(shell.path, filter(None, value.split(":"))))))
        elif name == "RUSTFLAGS":
            value = " ".join(re.findall(r"--cfg[ =]\S+", value))
        is_emptied = not value and (name == "RUSTFLAGS" or _SEARCH_PATH.fullmatch(name))
        if not is_emptied:
            env[name] = value
    kept, notes = screened(env, hosts)
    return {name: value.replace(ROOT, TREE) for name, value in kept.items()}, notes


def screened(env: Mapping[str, str], hosts: Collection[str]) -> tuple[dict[str, str], list[str]]:
    kept, notes = {}, []
    for name, value in env.items():
        if _NOT_FOR_TESTS.fullmatch(name) or INTERPRETER.fullmatch(name):
            continue
        if reason := _refusal(name, value, hosts):
            notes.append(skipped(f"the variable {quoted(name)}", reason))
        else:
            kept[name] = str(value)
    return kept, notes


def holds_credentials(text: str, hosts: Collection[str]) -> bool:
    """Returns whether a text has an access token, or a URL with credentials for a host outside the sandbox."""
    remote = (match for match in _URL.finditer(text) if not is_local(match[3], hosts))
    return bool(_TOKEN.search(text)) or any(match[2] for match in remote)


def names_other_host(text: str, hosts: Collection[str]) -> bool:
    return any(not is_local(match[3], hosts) for match in _URL.finditer(text))


def is_local(host: str, hosts: Collection[str]) -> bool:
    return host in LOCAL_HOSTS or host in hosts


def _refusal(name: str, value: str, hosts: Collection[str]) -> str | None:
    is_remote_host = _DATABASE_HOST.fullmatch(name) and not is_local(value.partition(":")[0], hosts)
    is_remote_url = _DATABASE.match(value) and names_other_host(value, hosts)
    is_absolute = value.startswith("/") and not value.startswith((ROOT, "/tmp", "/dev/"))
    reasons = {
        "it is not a variable's name": not re.fullmatch(VARIABLE_NAME, name),
        "its value comes from a secret": SECRET in value,
        "its value cannot be resolved": UNKNOWN in value or "\0" in value,
        "it holds credentials for a host outside the sandbox": holds_credentials(value, hosts),
        "it names a server that the job does not start": is_remote_url or (is_remote_host and not is_absolute),
        "it is a path outside the repository": _SYSTEM_PATH.match(value)
        or (is_absolute and _NAMES_A_PATH.fullmatch(name)),
    }
    return next((reason for reason, applies in reasons.items() if applies), None)
