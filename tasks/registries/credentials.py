"""Finds the credentials in the user's settings, so that they can be kept out of logs and environments."""

import base64
import contextlib
import re
from collections.abc import Iterator
from urllib.parse import quote, unquote

from ownbench.tasks.registries.settings import RegistrySettings

MIN_HIDDEN_LENGTH = 4
# A shorter password could be an ordinary word, which any package may contain.
MIN_SEARCHED_LENGTH = 12
_USERINFO = re.compile(r"(?<=://)[^\s/?#]+(?=@)")
_SECRET_NAME = re.compile(r"(?i)(token|password|secret|key|auth|auth_ident)$")
_SECRET_OPTION = re.compile(
    r"(?im)(?:_authToken|_auth|_password|npmAuthToken|npmAuthIdent|\"token\")[ \t]*[=:][ \t]*[\"']?([^\"'\n]+)"
)
_NETRC_PASSWORD = re.compile(r'(?<!\S)password\s+(?:"([^"\n]+)"|(\S+))')
_NETRC_LOGIN = re.compile(r"(?<!\S)login\s+(\S+)\s+password\s+(\S+)")


def secrets_of(settings: RegistrySettings) -> list[str]:
    """Returns each registry credential in every encoding that an installer might use, longest first."""
    spellings = {spelling for secret in _configured_secrets(settings) for spelling in (secret, quote(secret, safe=""))}
    usable = (secret for secret in spellings if len(secret) >= MIN_HIDDEN_LENGTH and "\n" not in secret)
    return sorted(usable, key=lambda secret: (-len(secret), secret))


def sought_in_files(settings: RegistrySettings) -> list[str]:
    """Returns the credentials that are long enough to search for in a task's or an image's files."""
    return [secret for secret in secrets_of(settings) if len(secret) >= MIN_SEARCHED_LENGTH]


def _configured_secrets(settings: RegistrySettings) -> Iterator[str]:
    files = "\n".join(settings.files.values())
    referred_to = re.findall(r"\$\{(\w+)", " ".join(_SECRET_OPTION.findall(files)))
    for name, value in settings.variables.items():
        if (_SECRET_NAME.search(name) and not name.lower().endswith("always_auth")) or name in referred_to:
            yield from _token(value)
    for value in _SECRET_OPTION.findall(files):
        yield from () if "${" in value else _token(value.strip())
    proxies = (
        f"//{value}" for name, value in settings.variables.items() if name.endswith("_proxy") and "/" not in value
    )
    for userinfo in _USERINFO.findall(" :".join([files, *settings.variables.values(), *proxies])):
        user, _, password = userinfo.partition(":")
        # A token can stand in the user's place, with no password or with a fixed one.
        secret = user if password in ("", "x-oauth-basic") else password
        yield from (secret, unquote(secret), _basic(unquote(user), unquote(password)))
    netrc = settings.files.get(".netrc", "")
    yield from (quoted or bare for quoted, bare in _NETRC_PASSWORD.findall(netrc))
    yield from (_basic(login, password) for login, password in _NETRC_LOGIN.findall(netrc))


def _token(value: str) -> Iterator[str]:
    """Yields a token without any `Bearer` prefix, and also decoded if it is base64, as npm's passwords are."""
    token = value.split()[-1] if value.split() else ""
    yield token
    with contextlib.suppress(ValueError):
        yield base64.b64decode(token, validate=True).decode("ascii").split(":", 1)[-1]


def _basic(user: str, password: str) -> str:
    return base64.b64encode(f"{user}:{password}".encode(errors="replace")).decode()
