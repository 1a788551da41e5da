"""A company's network on loopback."""

import os
import re


def forget_network_settings(monkeypatch, home):
    """Leaves a user whose home folder is empty, and whose variables say nothing of indexes or proxies."""
    home.mkdir(exist_ok=True)
    for name in list(os.environ):
        if re.match(r"(?i)(pip|uv|npm|yarn|cargo|xdg|git)_|go[a-z]+$|netrc$|.*_proxy$", name):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    (home / "pip.conf").touch()
    monkeypatch.setenv("PIP_CONFIG_FILE", str(home / "pip.conf"))
