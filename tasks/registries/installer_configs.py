"""Reads the network settings from each installer's own config files, wherever that installer looks for them."""

import configparser
import json
import os
import re
import subprocess
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from ownbench.schemas.errors import UsageError

_UV_KEYS = ("index", "index-url", "extra-index-url", "index-strategy", "allow-insecure-host")
_CARGO_KEYS = {"registry": ("global-credential-providers",), "http": ("proxy",), "net": ("git-fetch-with-cli",)}
_NPM_KEY = re.compile(r"(@.+:)?registry|//.+|_auth(Token)?|always-auth|(https-|no)?proxy|strict-ssl|cafile|ca")
_YARN_KEY = re.compile(r"npm(Registr|Scopes|Auth|AlwaysAuth).*|https?Proxy|unsafeHttpWhitelist|enableStrictSsl")


def pip() -> dict[str, str]:
    """Returns pip's options from its config files, overridden by its environment variables."""
    named = _path_from_variable("PIP_CONFIG_FILE")
    user_files = [
        folder / "pip.conf" for folder in (Path.home() / ".pip", _config_home() / "pip", _macos_config("pip"))
    ]
    paths = [
        Path("/etc/xdg/pip/pip.conf"),
        Path("/etc/pip.conf"),
        *([named] if named and named.exists() else user_files),
    ]
    parser = configparser.RawConfigParser()
    for path in () if named == Path(os.devnull) else paths:
        try:
            parser.read_string(_text(path))
        except configparser.Error:
            raise _malformed_error(path) from None
    configured = [pair for section in ("global", "install") if section in parser for pair in parser.items(section)]
    configured += [(name[4:], value) for name, value in os.environ.items() if name.startswith("PIP_") and value]
    return {name.lower().replace("_", "-"): value.strip() for name, value in configured}


def uv() -> dict[str, Any]:
    named = os.environ.get("UV_CONFIG_FILE")
    configured = _toml(Path(named)) if named else _toml(Path("/etc/uv/uv.toml")) | _toml(_config_home() / "uv/uv.toml")
    for_pip = _only(configured.get("pip", {}), _UV_KEYS)
    return _only(configured, _UV_KEYS) | ({"pip": for_pip} if for_pip else {})


def netrc() -> str:
    return _text(_path_from_variable("NETRC") or Path.home() / ".netrc")


def npmrc() -> dict[str, str]:
    path = (
        _path_from_variable("npm_config_userconfig")
        or _path_from_variable("NPM_CONFIG_USERCONFIG")
        or Path.home() / ".npmrc"
    )
    pairs = [line.partition("=")[::2] for line in _text(path).splitlines()]
    # A shell cannot pass on a variable such as `npm_config_@acme:registry`.
    pairs += [(name[11:], value) for name, value in os.environ.items() if re.match(r"(?i)npm_config_[@/]", name)]
    return {key.strip(): value.strip() for key, value in pairs if _NPM_KEY.fullmatch(key.strip())}


def npmrc_text(options: Mapping[str, str]) -> str:
    return "".join(f"{key}={value}\n" for key, value in options.items() if key != "cafile")


def yarnrc() -> str:
    path = Path.home() / ".yarnrc.yml"
    try:
        kept = {key: value for key, value in (yaml.safe_load(_text(path)) or {}).items() if _YARN_KEY.fullmatch(key)}
    except (yaml.YAMLError, AttributeError, TypeError):
        raise _malformed_error(path) from None
    return yaml.safe_dump(kept) if kept else ""


def go() -> dict[str, str]:
    """Returns the settings that `go env -w` has written."""
    text = _text(_path_from_variable("GOENV") or _config_home() / "go/env") or _text(_macos_config("go/env"))
    return dict(re.findall(r"(?m)^(GO\w+)=(.+)$", text))


def cargo() -> dict[str, Any]:
    configured = _toml(_cargo_home() / "config.toml")
    return _only(configured, ("source", "registries")) | {
        table: kept for table, keys in _CARGO_KEYS.items() if (kept := _only(configured.get(table, {}), keys))
    }


def cargo_bundle() -> str | None:
    return _toml(_cargo_home() / "config.toml").get("http", {}).get("cainfo") or None


def cargo_tokens() -> dict[str, str]:
    """Returns the tokens from `cargo login` as variables, except that of crates.io, which is only for publishing."""
    registries = _toml(_cargo_home() / "credentials.toml").get("registries", {})
    return {
        f"CARGO_REGISTRIES_{name.upper().replace('-', '_')}_TOKEN": registry["token"]
        for name, registry in registries.items()
        if "token" in registry
    }


def git_rewrites() -> str:
    """Returns git's `insteadOf` rules that lead to HTTP, which is how private Go modules are often reached."""
    listing = subprocess.run(
        ["git", "config", "--global", "--includes", "--get-regexp", r"^url\.http.*\.insteadof$"],
        capture_output=True,
        text=True,
        errors="replace",
    ).stdout
    rules = re.findall(r'(?m)^url\.([^"\\\s]+)\.insteadof ([^"\\\s]+)$', listing)
    return "".join(f'[url "{base}"]\ninsteadOf = "{prefix}"\n' for base, prefix in rules)


def toml_text(table: Mapping[str, Any]) -> str:
    """Writes a mapping as TOML, with nested tables inline."""
    return "".join(f"{json.dumps(key)} = {_inline(value)}\n" for key, value in table.items())


def _inline(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {_inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str)


def _only(table: Mapping[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: table[key] for key in keys if key in table}


def _path_from_variable(variable: str) -> Path | None:
    return Path(os.environ[variable]).expanduser() if os.environ.get(variable) else None


def _config_home() -> Path:
    return _path_from_variable("XDG_CONFIG_HOME") or Path.home() / ".config"


def _cargo_home() -> Path:
    return _path_from_variable("CARGO_HOME") or Path.home() / ".cargo"


def _macos_config(name: str) -> Path:
    return Path.home() / "Library/Application Support" / name


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:  # installers skip a file that they cannot open, too
        return ""


def _toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(_text(path))
    except tomllib.TOMLDecodeError:
        raise _malformed_error(path) from None


def _malformed_error(path: Path) -> UsageError:
    # The parser's own message is left out, since it quotes a line that may contain a password.
    return UsageError(f"{path}, which says how to reach a package index, is malformed.", "correct or remove that file")
