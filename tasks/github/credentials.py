"""Finds the credential for a GitHub host. Each credential belongs to one host, and is never sent to another."""

import os
import re
import shlex
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from ownbench.schemas.errors import UsageError
from ownbench.tasks.github.hosts import GITHUB_COM, Host, api_host, default_host

TOKENS = ("GH_TOKEN", "GITHUB_TOKEN")
ENTERPRISE_TOKENS = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
APP_ID, APP_KEY = "GITHUB_APP_ID", "GITHUB_APP_PRIVATE_KEY"
GH_SECONDS = 30


@dataclass(frozen=True)
class Token:
    """Holds an access token, and the words that describe it in error messages."""

    secret: str = field(repr=False)
    description: str
    renewal: str
    """What the user should do if the host refuses the token."""


@dataclass(frozen=True)
class App:
    """Holds the id and the private key of a GitHub App."""

    id: str
    private_key: str = field(repr=False)
    description: str = f"the GitHub App in {APP_ID}"
    renewal: str = f"check that {APP_KEY} is a current key of that App, and that this machine's clock is right"


type Credential = Token | App


def credential_for(host: Host) -> Credential | None:
    """Returns the first credential found for a host: a GitHub App, a token variable, or gh's login."""
    return _app(host) or _variable_token(host) or _gh_login(host)


def how_to_sign_in(host: Host) -> str:
    login = f"run `gh auth login --hostname {host.name}`"
    return f"set {names[0]}, or {login}" if (names := _token_variables(host)) else login


def for_git(host: Host, token: str) -> tuple[tuple[str, ...], dict[str, str]]:
    """Returns the settings and the environment with which git signs in. Only the environment contains the token."""
    helper = f"credential.{host.web}.helper"
    script = shlex.quote(str(Path(__file__).with_name("credential_helper.sh")))
    # The empty value drops the user's helpers, which would store the token. A header would follow a redirect.
    return (f"{helper}=", f"{helper}=!sh {script}"), {"OWNBENCH_GIT_TOKEN": token}


def _token_variables(host: Host) -> tuple[str, ...]:
    default = default_host()
    # GitHub Actions sets the token and the API's address as a pair, on any host.
    home = api_host() or (default if default.name.endswith(".ghe.com") else GITHUB_COM)
    is_enterprise = host == default and host.name != GITHUB_COM.name
    return (ENTERPRISE_TOKENS if is_enterprise else ()) + (TOKENS if host == home else ())


def _variable_token(host: Host) -> Token | None:
    for name in _token_variables(host):
        if secret := os.environ.get(name, "").strip():
            renewal = f"put a current token for {host.name} in {name}, or unset it"
            # An HTTP library would refuse such a header, and quote the token in its error.
            if not re.fullmatch(r"[!-~]+", secret):
                raise UsageError(f"{name} contains characters that are not valid in a token.", renewal)
            return Token(secret, f"the token in {name}", renewal)
    return None


def _gh_login(host: Host) -> Token | None:
    # The token variables are removed, since gh would return the Enterprise token for any host at all.
    env = {name: value for name, value in os.environ.items() if name not in TOKENS + ENTERPRISE_TOKENS}
    try:
        result = subprocess.run(
            ["gh", "auth", "token", "--hostname", host.name],
            env=env | {"GH_NO_UPDATE_NOTIFIER": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=GH_SECONDS,
        )
    except (FileNotFoundError, subprocess.TimeoutExpired):
        return None
    if result.returncode or not result.stdout.strip():
        return None
    return Token(result.stdout.strip(), "gh's login", f"run `gh auth login --hostname {host.name}`")


def _app(host: Host) -> App | None:
    app_id, key = (os.environ.get(name, "").strip() for name in (APP_ID, APP_KEY))
    if host != default_host() or not (app_id or key):
        return None
    fix = f"set {APP_ID} to the App's id and {APP_KEY} to its PEM key or that key's file, or unset both"
    if not (app_id and key):
        raise UsageError(f"{APP_KEY if app_id else APP_ID} is not set, and a GitHub App needs it.", fix)
    if "PRIVATE KEY" in key:
        return App(app_id, key.replace("\\n", "\n"))
    try:
        return App(app_id, Path(key).expanduser().read_text(encoding="ascii"))
    except (OSError, ValueError):
        raise UsageError(f"{APP_KEY} is neither a PEM key nor a file that holds one.", fix) from None
