"""Passes the user's package indexes, proxies and certificate authorities to installers, and to nothing else."""

import os

from ownbench.tasks.registries.ca_bundles import ca_variables_for_host
from ownbench.tasks.registries.credentials import secrets_of
from ownbench.tasks.registries.settings import read_registry_settings
from ownbench.tasks.runtime import redaction

# An installer can run a package's own code, so it gets no API key, only what locates programs and settings.
_HOST_VARIABLES = (
    "PATH", "HOME", "USER", "LANG", "TMPDIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR",
    "DBUS_SESSION_BUS_ADDRESS", "SSH_AUTH_SOCK", "GIT_SSH_COMMAND", "GIT_CONFIG_GLOBAL", "NETRC", "GOENV", "GOROOT",
    "GOAUTH", "CARGO_HOME", "RUSTUP_HOME", "PYENV_ROOT", "PIP_CONFIG_FILE", "PIP_CLIENT_CERT", "SSL_CLIENT_CERT",
    "UV_CONFIG_FILE", "UV_KEYRING_PROVIDER", "UV_OFFLINE", "UV_PYTHON_INSTALL_DIR", "UV_PYTHON_INSTALL_MIRROR",
    "NPM_CONFIG_USERCONFIG", "npm_config_userconfig",
)  # fmt: skip


def installer_environment() -> dict[str, str]:
    """Returns the complete set of environment variables for an installer that runs on this machine."""
    settings = read_registry_settings()
    host = {name: os.environ[name] for name in _HOST_VARIABLES if name in os.environ}
    return {**host, **settings.variables, **ca_variables_for_host(settings.bundles), "GIT_TERMINAL_PROMPT": "0"}


def redact(text: str) -> str:
    """Hides the user's registry credentials, and the credentials in any URL, in an installer's output."""
    return redaction.redact(text, dict.fromkeys(secrets_of(read_registry_settings()), redaction.HIDDEN))
