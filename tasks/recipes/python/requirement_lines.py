"""Parses the lines of requirements files and the arguments of `pip install`: requirements, options and paths."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from ownbench.tasks.recipes.manifests import join_path
from ownbench.tasks.repo.snapshot import Snapshot

_INSTALL = re.compile(r"\b(?:pip[\d.]*|uv pip)(?: +-\S+)* +(?:install|sync) +(.*)")
_KEPT_OPTIONS = {"-r", "--requirement", "--requirements", "-c", "--constraint", "--group"}
REPLACING_PYPI = ("-i", "--index-url", "--default-index")
_INDEX_OPTIONS = {"-i", "--index-url", "--default-index", "--extra-index-url", "--index", "-f", "--find-links"}
_OTHER_OPTIONS_WITH_A_VALUE = {
    "-t", "--target", "-p", "--python", "--prefix", "--no-binary", "--only-binary", "--upgrade-strategy", "-C",
    "--config-settings", "--trusted-host", "--progress-bar", "--cache-dir", "--timeout", "--retries", "--extra",
    "--resolution", "--prerelease", "--exclude-newer", "--index-strategy", "--link-mode", "--root-user-action",
}  # fmt: skip


def from_file(snapshot: Snapshot, path: str, seen: set[str] | None = None) -> Iterator[str]:
    seen = seen if seen is not None else set()
    if path not in seen:
        seen.add(path)
        lines = re.sub(r"\\\r?\n", " ", snapshot.text(path)).splitlines()
        yield from expanded(snapshot, lines, posixpath.dirname(path), seen)


def expanded(snapshot: Snapshot, lines: Iterable[str], folder: str = "", seen: set[str] | None = None) -> Iterator[str]:
    """Strips comments and hashes, and inlines each `-r` file. Each line of a `-c` file becomes `-c REQUIREMENT`."""
    for line in lines:
        line = re.split(r"(?:^|\s)(?:#|--hash)", line)[0].strip()
        if included := re.fullmatch(r"(?:--(r)equirements?|--(c)onstraints?|-(r)|-(c))[\s=]*(.+)", line):
            inner = from_file(snapshot, join_path(folder, included[5]), seen)
            yield from (f"-c {line}" if "c" in included.groups()[:4] else line for line in inner)
        elif line:
            yield re.sub(r"^(?:-e|--editable)[\s=]*", "", line)


def installed_by(script: str) -> Iterator[str]:
    """Yields what a shell script passes to `pip install` or `uv pip install`, as requirements.txt lines."""
    for arguments in _INSTALL.findall(re.sub(r"\\\r?\n", " ", script).replace("&&", "\n")):
        words = iter(_words(arguments))
        for word in words:
            option, _, value = word.partition("=")
            if option in REPLACING_PYPI:
                # The index replaces PyPI only for this command, and may lack what other commands install.
                yield f"--extra-index-url {value or next(words, '')}"
            elif option in _KEPT_OPTIONS | _INDEX_OPTIONS:
                yield f"{option} {value or next(words, '')}"
            elif word in _OTHER_OPTIONS_WITH_A_VALUE:
                next(words, None)
            elif "$" not in word and (word.startswith("-r") or not word.startswith("-")):
                yield word


def _words(command: str) -> Iterator[str]:
    """Splits a shell command into words, stopping at the first operator such as `|` or `>`."""
    words = shlex.shlex(re.sub(r"\s\d>", " >", command), posix=True, punctuation_chars=True)
    words.whitespace_split = True
    try:
        for word in words:
            if not word.strip(words.punctuation_chars):
                return
            yield word
    except ValueError:  # a quoted string that continues on the next line
        return


def parsed(lines: Iterable[str]) -> Iterator[Requirement]:
    for line in lines:
        if cloned := re.fullmatch(r"(git\+[^#\s]+)#egg=([\w.-]+)", line):
            line = f"{cloned[2]} @ {cloned[1]}"
        try:
            requirement = Requirement(line)
        except InvalidRequirement:
            continue  # an installer's option, or a local path
        if not requirement.name.endswith((".txt", ".toml", ".whl", ".tar.gz")):
            yield requirement


def name_of(requirement: Requirement) -> str:
    return canonicalize_name(requirement.name)


def names_in(lines: Iterable[str]) -> set[str]:
    return set(map(name_of, parsed(lines)))


def exact_versions(lines: Iterable[str]) -> dict[str, str]:
    return {
        name_of(requirement): clause.version
        for requirement in parsed(line.removeprefix("-c ") for line in lines)
        for clause in requirement.specifier
        if clause.operator == "==" and "*" not in clause.version
    }


def marker_applies(marker: Marker | None, python: str) -> bool:
    # The platform is spelled out, so that the answer does not depend on the host.
    machine = {
        "python_version": python, "python_full_version": f"{python}.99", "implementation_name": "cpython",
        "platform_python_implementation": "CPython", "sys_platform": "linux", "platform_system": "Linux",
        "os_name": "posix", "platform_machine": "x86_64",
    }  # fmt: skip
    return marker is None or marker.evaluate(machine)


def without_credentials(text: str) -> str:
    """Removes user names and passwords from URLs. It keeps `git@` in an ssh address, which identifies no one."""
    return re.sub(r"(?<=://)(?!git@)[^/\s]*@", "", text)
