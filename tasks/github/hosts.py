"""Works out which GitHub host a repository is on: github.com, or an Enterprise host."""

import os
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from ownbench.schemas.errors import UsageError

FULL_NAME = r"[A-Za-z0-9][A-Za-z0-9_-]*/(?!\.\.?(?![\w.-]))[A-Za-z0-9_.-]+?"
_NAME = re.compile(rf"({FULL_NAME})(?:\.git)?/?")
_HOSTNAME = r"[A-Za-z0-9][A-Za-z0-9.-]*"
_ADDRESS = re.compile(rf"(?:https?://)?{_HOSTNAME}(?::\d{{1,5}})?(?:/[\w./-]*)?")
_URL = re.compile(
    rf"(?:https?://(?P<web>{_HOSTNAME}(?::\d+)?)/"
    rf"|ssh://(?:[\w.-]+@)?(?P<ssh>{_HOSTNAME})(?::\d+)?/"
    rf"|[\w.-]+@(?P<scp>{_HOSTNAME}):/?)(?P<path>.+)"
)


@dataclass(frozen=True)
class Host:
    """Holds the web address and the API address of one GitHub host."""

    web: str
    """The scheme, name and port that git fetches from."""
    api: str

    @classmethod
    def at(cls, address: str) -> "Host":
        """Builds a host from its name or its web address."""
        url = urlsplit(address if "://" in address else f"https://{address}")
        name = url.netloc.lower()
        if name in ("github.com", "www.github.com", "ssh.github.com"):
            return GITHUB_COM
        web = f"{url.scheme}://{name}"
        return cls(web, f"https://api.{name}" if name.endswith(".ghe.com") else f"{web}/api/v3")

    @property
    def name(self) -> str:
        return urlsplit(self.web).netloc


GITHUB_COM = Host("https://github.com", "https://api.github.com")


@dataclass(frozen=True)
class GitHubRepo:
    """Identifies a repository on a GitHub host."""

    host: Host
    full_name: str
    url: str
    """The URL that git fetches."""

    def __str__(self) -> str:
        return f"{self.full_name} on {self.host.name}"


def is_full_name(source: str) -> bool:
    """Says whether a source has the form `owner/name`."""
    return _NAME.fullmatch(source) is not None


def hosted_at(source: str) -> GitHubRepo | None:
    """Parses `owner/name` or a URL into a repository, assuming that the host is a GitHub. Otherwise returns None."""
    if name := _NAME.fullmatch(source):
        host = default_host()
        return GitHubRepo(host, name[1], f"{host.web}/{name[1]}.git")
    if not ((url := _URL.fullmatch(source)) and (name := _NAME.fullmatch(url["path"]))):
        return None
    address = (url["web"] or url["ssh"] or url["scp"]).lower()
    for host in filter(None, (default_host(), api_host())):
        # SSH has a port of its own.
        if address == (host.name if url["web"] else urlsplit(host.web).hostname):
            return GitHubRepo(host, name[1], source)
    return GitHubRepo(Host.at(address), name[1], source)


def default_host() -> Host:
    """Returns the host that `owner/name` refers to, from GH_HOST or GITHUB_API_URL, or else github.com."""
    from_api_url = api_host()
    if address := _variable("GH_HOST"):
        named = Host.at(address)
        return from_api_url if from_api_url and from_api_url.name == named.name else named
    return from_api_url or GITHUB_COM


def api_host() -> Host | None:
    """Returns the host that GITHUB_API_URL names, as in GitHub Actions."""
    if not (api := _variable("GITHUB_API_URL")):
        return None
    url = urlsplit(api if "://" in api else f"https://{api}")
    web = f"{url.scheme}://{url.netloc if url.path else url.netloc.removeprefix('api.')}"
    return Host(Host.at(_variable("GITHUB_SERVER_URL") or web).web, url.geturl())


def _variable(name: str) -> str:
    value = os.environ.get(name, "").strip().rstrip("/")
    if value and not _ADDRESS.fullmatch(value):
        # The value is not shown, since it may hold a password.
        example = "https://github.example.com/api/v3" if name == "GITHUB_API_URL" else "github.example.com"
        raise UsageError(f"{name} is not the address of a host.", f"set it to one such as {example}, or unset it")
    return value
