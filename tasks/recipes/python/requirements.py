"""Finds what a Python project needs in order to run its tests, wherever it declares that."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import Any

from packaging.dependency_groups import resolve_dependency_groups
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from poetry.core.packages.dependency import Dependency

from ownbench.tasks.recipes.python.manifests import Manifests, table_in

TEST_NAMES = ("test", "tests", "testing")
DEVELOPMENT_NAMES = ("dev", "develop", "development")

# No test run needs these, and they are the slowest to install and the likeliest to conflict.
_TOOL_OF_OTHER_JOBS = re.compile(
    r"(ruff|black|isort|flake8|pylint|mypy|pyright|pre-commit|tox|nox|twine|sphinx|furo|mkdocs|types)(-.*)?|sphinxcontrib.*"
)


def requirements_of(project: Manifests) -> list[str]:
    """Its own requirements and its tests'. Development ones stand in only where the tests have none."""
    for_tests = [*_named(project, TEST_NAMES), *_from_tox(project), *_from_hatch(project, "hatch-test")]
    if not for_tests:
        for_development = _parse([*_named(project, DEVELOPMENT_NAMES), *_development_only(project)])
        for_tests = [str(r) for r in for_development if not _TOOL_OF_OTHER_JOBS.fullmatch(canonicalize_name(r.name))]
    return sorted({str(requirement) for requirement in _from_an_index(project, [*_runtime(project), *for_tests])})


def locked_versions(project: Manifests) -> list[str]:
    packages = (
        package for lock in ("uv.lock", "poetry.lock", "pdm.lock") for package in project.toml(lock).get("package", [])
    )
    return [f"{package['name']}=={package['version']}" for package in packages if "version" in package]


def _runtime(project: Manifests) -> Iterator[str]:
    yield from project.table("project").get("dependencies", [])
    yield from _from_poetry(project.table("tool", "poetry", "dependencies"))
    yield from project.setup_cfg.get("options", "install_requires", fallback="").splitlines()
    if not project.is_package or "dependencies" in project.table("project").get("dynamic", []):
        yield from _from_file(project, "requirements.txt")


def _named(project: Manifests, names: Iterable[str]) -> Iterator[str]:
    for name in names:
        yield from _extra(project, name)
        yield from _group(project, name)
        yield from _from_poetry(project.table("tool", "poetry", "group", name, "dependencies"))
        yield from project.table("tool", "pdm", "dev-dependencies").get(name, [])
        yield from _from_hatch(project, name)
        for path in (
            "requirements-{}",
            "requirements_{}",
            "{}-requirements",
            "{}_requirements",
            "requirements/{}",
            "{}/requirements",
        ):
            yield from _from_file(project, f"{path.format(name)}.txt")


def _development_only(project: Manifests) -> Iterator[str]:
    yield from project.table("tool", "uv").get("dev-dependencies", [])
    yield from _from_poetry(project.table("tool", "poetry", "dev-dependencies"))
    yield from _from_hatch(project, "default")
    yield from _from_file(project, "requirements.txt")


def _extra(project: Manifests, name: str) -> Iterator[str]:
    yield from project.table("project", "optional-dependencies").get(name, [])
    yield from project.setup_cfg.get("options.extras_require", name, fallback="").splitlines()
    declared = project.table("tool", "poetry", "dependencies")
    wanted = project.table("tool", "poetry", "extras").get(name, [])
    yield from _from_poetry({key: declared[key] for key in wanted if key in declared}, optional=True)


def _group(project: Manifests, name: str) -> Iterable[str]:
    groups = project.table("dependency-groups")
    return resolve_dependency_groups(groups, name) if name in groups else ()


def _from_poetry(table: dict[str, Any], *, optional: bool = False) -> Iterator[str]:
    for name, declared in table.items():
        for entry in declared if isinstance(declared, list) else [declared]:
            entry = entry if isinstance(entry, dict) else {"version": entry}
            if name != "python" and "version" in entry and (optional or not entry.get("optional")):
                dependency = Dependency(name, entry["version"], extras=entry.get("extras"))
                if "markers" in entry:
                    dependency.marker = entry["markers"]
                elif "python" in entry:
                    dependency.python_versions = entry["python"]
                yield dependency.to_pep_508()


def _from_hatch(project: Manifests, name: str) -> Iterator[str]:
    environment = project.table("tool", "hatch", "envs", name) or table_in(project.toml("hatch.toml"), "envs", name)
    yield from environment.get("dependencies", [])
    yield from environment.get("extra-dependencies", [])
    for feature in environment.get("features", []):
        yield from _extra(project, feature)


def _from_tox(project: Manifests) -> Iterator[str]:
    in_toml = project.table("tool", "tox", "env_run_base") or table_in(project.toml("tox.toml"), "env_run_base")
    in_ini = project.ini("tox.ini")

    def setting(key: str) -> list[str]:
        values = in_toml.get(key) or in_ini.get("testenv", key, fallback="").splitlines()
        # A line such as "py39: mock" holds for some environments only.
        return [value.strip() for value in values if isinstance(value, str) and not re.match(r"[\w,!{}.-]+:\s", value)]

    yield from _from_lines(project, setting("deps"), ".", set())
    for extra in re.findall(r"[\w.-]+", " ".join(setting("extras"))):
        yield from _extra(project, extra)
    for group in setting("dependency_groups"):
        yield from _group(project, group)


def _from_file(project: Manifests, path: str, seen: set[str] | None = None) -> Iterator[str]:
    seen = seen if seen is not None else set()
    if path not in seen:
        seen.add(path)
        lines = re.sub(r"\\\r?\n", " ", project.snapshot.text(path)).splitlines()
        yield from _from_lines(project, lines, posixpath.dirname(path), seen)


def _from_lines(project: Manifests, lines: Iterable[str], folder: str, seen: set[str]) -> Iterator[str]:
    for line in lines:
        line = re.split(r"(?:^|\s)(?:#|--hash)", line)[0].strip()
        if included := re.fullmatch(r"(?:-r|--requirement)[\s=]*(?:\{tox_?(?:inidir|root)\}/)?(.+)", line):
            yield from _from_file(project, posixpath.normpath(posixpath.join(folder, included[1])), seen)
        elif itself := re.fullmatch(r"(?:-e\s*)?\.\[(.+)\]", line):
            for extra in itself[1].split(","):
                yield from _extra(project, extra.strip())
        elif line:
            yield line


def _from_an_index(project: Manifests, lines: list[str]) -> Iterator[Requirement]:
    """Leaves out the project and its local parts, and follows a reference to its own extras."""
    own_name = canonicalize_name(project.name or "")
    local = {canonicalize_name(name) for name in project.table("tool", "uv", "sources")}
    followed: set[str] = set()
    while lines:
        for requirement in _parse([lines.pop()]):
            name = canonicalize_name(requirement.name)
            if name == own_name:
                lines += [line for extra in requirement.extras - followed for line in _extra(project, extra)]
                followed |= requirement.extras
            elif name not in local and not (requirement.url or "").startswith(("file:", "{")):
                yield requirement


def _parse(lines: Iterable[str]) -> Iterator[Requirement]:
    for line in lines:
        try:
            yield Requirement(line)
        except InvalidRequirement:
            continue  # an installer's option, or a local path
