"""The user's indexes, proxies and certificate authorities: installers get them, and nothing else does."""

import os

from ownbench.tasks.registries.ca_bundles import trust_on_host
from ownbench.tasks.registries.credentials import hide, secrets_of
from ownbench.tasks.registries.settings import read_registry_settings

# An installer can run a package's own code, so it gets what finds its programs and settings, and no API key.
_OF_THE_HOST = (
    "PATH", "HOME", "USER", "LANG", "TMPDIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR",
    "DBUS_SESSION_BUS_ADDRESS", "SSH_AUTH_SOCK", "GIT_SSH_COMMAND", "GIT_CONFIG_GLOBAL", "NETRC", "GOENV", "GOROOT",
    "GOAUTH", "CARGO_HOME", "RUSTUP_HOME", "PYENV_ROOT", "PIP_CONFIG_FILE", "PIP_CLIENT_CERT", "SSL_CLIENT_CERT",
    "UV_CONFIG_FILE", "UV_KEYRING_PROVIDER", "UV_OFFLINE", "UV_PYTHON_INSTALL_DIR", "UV_PYTHON_INSTALL_MIRROR",
    "NPM_CONFIG_USERCONFIG", "npm_config_userconfig",
)  # fmt: skip


def installer_environment() -> dict[str, str]:
    """The whole environment for an installer that runs on this machine."""
    access = read_registry_settings()
    host = {name: os.environ[name] for name in _OF_THE_HOST if name in os.environ}
    return {**host, **access.variables, **trust_on_host(access.bundles), "GIT_TERMINAL_PROMPT": "0"}


def redact(text: str) -> str:
    """What an installer printed, less the user's credentials and those in any URL."""
    return hide(text, secrets_of(read_registry_settings()))
