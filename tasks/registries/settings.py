"""Gathers how the user reaches package indexes, in a form that every installer reads."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ownbench.tasks.registries import installer_configs
from ownbench.tasks.registries.ca_bundles import TRUST_VARIABLES

_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_PASSED_ON = re.compile(
    r"PIP_(INDEX_URL|EXTRA_INDEX_URL|TRUSTED_HOST|(DEFAULT_)?TIMEOUT|RETRIES)"
    r"|UV_(INDEX(_.+)?|DEFAULT_INDEX|EXTRA_INDEX_URL|INSECURE_HOST|HTTP_(TIMEOUT|RETRIES))"
    r"|(?i:p?npm_config_(registry|_auth(token)?|always.auth|(https.|no)?proxy|strict.ssl))"
    r"|NPM_TOKEN|NODE_AUTH_TOKEN|YARN_(REGISTRY|NPM_(REGISTRY_SERVER|AUTH_.+|ALWAYS_AUTH)|HTTPS?_PROXY)|COREPACK_NPM_.+"
    r"|GO(PROXY|PRIVATE|NOPROXY|SUMDB|NOSUMDB|INSECURE)"
    r"|CARGO_(REGISTRIES_.+|REGISTRY_GLOBAL_CREDENTIAL_PROVIDERS|HTTP_(PROXY|TIMEOUT)|NET_(RETRY|GIT_FETCH_WITH_CLI))"
)
_BUNDLE_VARIABLES = (*TRUST_VARIABLES, "NPM_CONFIG_CAFILE", "npm_config_cafile")
_HOST = re.compile(r"://(?:[^\s/]*@)?(\[[0-9a-f:]+\]|[\w.-]+)")
_LOOPBACK = re.compile(r"(.+\.)?localhost|127(\.\d+){3}|\[::1\]")


@dataclass(frozen=True)
class RegistrySettings:
    """Holds the variables, config files and CA bundles with which installers reach the user's package indexes."""

    variables: Mapping[str, str] = field(repr=False)
    files: Mapping[str, str] = field(repr=False)
    """The text of config files for settings that no variable can carry, by their path from the home folder."""
    bundles: tuple[Path, ...]
    """The CA bundle files that the user's settings name."""

    @property
    def hosts(self) -> list[str]:
        """Returns the host names of the indexes and proxies that the settings name."""
        named = (
            f"://{value}" if name.lower().endswith("_proxy") and "://" not in value else value
            for name, value in self.variables.items()
            if name.lower() != "no_proxy"
        )
        return sorted(set(_HOST.findall("\n".join([*named, *self.files.values()]).lower())))

    @property
    def names_loopback(self) -> bool:
        return any(_LOOPBACK.fullmatch(host) for host in self.hosts)


def read_registry_settings() -> RegistrySettings:
    """Reads the user's registry settings from the environment and from each installer's config files."""
    pip, uv, npmrc = installer_configs.pip(), installer_configs.uv(), installer_configs.npmrc()
    files = {
        ".netrc": installer_configs.netrc(),
        ".gitconfig": installer_configs.git_rewrites(),
        ".npmrc": installer_configs.npmrc_text(npmrc),
        ".yarnrc.yml": installer_configs.yarnrc(),
        ".config/uv/uv.toml": installer_configs.toml_text(uv),
        ".cargo/config.toml": installer_configs.toml_text(installer_configs.cargo()),
    }
    configured = (
        installer_configs.go()
        | installer_configs.cargo_tokens()
        | {name: value for name, value in os.environ.items() if value}
    )
    # Variables that the files refer to, as in `_authToken=${COMPANY_TOKEN}`.
    referred_to = re.findall(r"\$\{(\w+)", files[".npmrc"] + files[".yarnrc.yml"])
    variables = {name: value for name, value in configured.items() if _PASSED_ON.fullmatch(name) or name in referred_to}
    bundles = [
        *map(os.environ.get, _BUNDLE_VARIABLES),
        pip.get("cert"),
        npmrc.get("cafile"),
        installer_configs.cargo_bundle(),
    ]
    return RegistrySettings(
        variables=_python_indexes(variables, pip, uv) | _proxies(pip.get("proxy")) | variables,
        files={name: text for name, text in files.items() if text},
        bundles=tuple(dict.fromkeys(Path(bundle).expanduser() for bundle in bundles if bundle)),
    )


def _proxies(pip_proxy: str | None) -> dict[str, str]:
    """Returns the proxy variables in both upper and lower case, since apt and curl read only lower case."""
    found = {}
    for name in _PROXIES:
        fallback = pip_proxy if name.startswith("http") else None
        if value := os.environ.get(name) or os.environ.get(name.upper()) or fallback:
            found[name] = found[name.upper()] = value
    return found


def _python_indexes(variables: Mapping[str, str], pip: Mapping[str, str], uv: Mapping[str, Any]) -> dict[str, str]:
    """Gives pip and uv each other's index settings where one has none, since neither reads the other's."""
    uv_index = (
        variables.get("UV_DEFAULT_INDEX")
        or variables.get("UV_INDEX_URL")
        or next((index.get("url") for index in uv.get("index", ()) if index.get("default")), None)
        or uv.get("index-url")
        or uv.get("pip", {}).get("index-url")
    )
    extra, trusted = (" ".join(pip.get(key, "").split()) for key in ("extra-index-url", "trusted-host"))
    found = {
        # uv lets an index have a name, as in `company=https://...`.
        "PIP_INDEX_URL": pip.get("index-url") or re.sub(r"^[\w.-]+=", "", uv_index or ""),
        "PIP_EXTRA_INDEX_URL": extra,
        "PIP_TRUSTED_HOST": trusted,
        "UV_DEFAULT_INDEX": None if uv_index else pip.get("index-url"),
        "UV_EXTRA_INDEX_URL": extra,
        "UV_INSECURE_HOST": trusted,
    }
    return {name: value for name, value in found.items() if value}
