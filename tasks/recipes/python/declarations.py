"""Reads the requirements that a project declares, in any packaging tool's format, as requirements.txt lines."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from packaging.dependency_groups import resolve_dependency_groups
from poetry.core.packages.dependency import Dependency

from ownbench.tasks.recipes.manifests import as_list
from ownbench.tasks.recipes.python.manifests import Manifests, table_in
from ownbench.tasks.recipes.python.requirement_lines import expanded, from_file, installed_by
from ownbench.tasks.recipes.python.tox import Tox

TEST_NAMES = ("test", "tests", "testing")
DEVELOPMENT_NAMES = ("dev", "develop", "development", "devel", "ci")
_FILES = (
    "requirements-{}", "requirements_{}", "requirements.{}", "{}-requirements", "{}_requirements", "{}/requirements",
    "requirements/{}", "requirements/requirements-{}",
)  # fmt: skip


def runtime(project: Manifests) -> Iterator[str]:
    """Yields the requirements that the project's own code needs in order to run."""
    yield from project.table("project").get("dependencies", [])
    yield from _from_poetry(project.table("tool", "poetry", "dependencies"))
    yield from project.table("tool", "flit", "metadata").get("requires", [])
    yield from _from_setup_cfg(project, "options", "install_requires")
    yield from expanded(project.snapshot, project.setup_py.lines("install_requires"))
    yield from project.setup_py.extras.get("", [])
    yield from _from_pipfile(project, "packages")
    in_files = list(_from_dynamic(project, "dependencies"))
    yield from in_files
    is_dynamic = "dependencies" in project.table("project").get("dynamic", []) or "pbr" in project.packaging_text
    if not project.is_package or not project.setup_py.is_certain or (is_dynamic and not in_files):
        yield from from_file(project.snapshot, "requirements.txt")


def for_tests(project: Manifests, tox: Tox) -> Iterator[str]:
    yield from _named(project, TEST_NAMES)
    yield from expanded(project.snapshot, project.setup_py.lines("tests_require"))
    yield from _from_setup_cfg(project, "options", "tests_require")
    yield from _from_hatch(project, "hatch-test")
    yield from expanded(project.snapshot, tox.setting("deps"))
    yield from expanded(
        project.snapshot, installed_by("\n".join(tox.setting("commands_pre") + tox.setting("commands")))
    )
    for name in re.findall(r"[\w.-]+", " ".join(tox.setting("extras"))):
        yield from extra(project, name)
    for name in re.findall(r"[\w.-]+", " ".join(tox.setting("dependency_groups"))):
        yield from group(project, name)


def for_development(project: Manifests) -> Iterator[str]:
    yield from _named(project, DEVELOPMENT_NAMES)
    yield from project.table("tool", "uv").get("dev-dependencies", [])
    yield from project.table("tool", "rye").get("dev-dependencies", [])
    yield from _from_poetry(project.table("tool", "poetry", "dev-dependencies"))
    yield from _from_pipfile(project, "dev-packages")
    yield from _from_hatch(project, "default")
    yield from from_file(project.snapshot, "requirements.txt")


def optional(project: Manifests) -> Iterator[str]:
    """Yields the requirements of every extra and dependency group."""
    extras = {
        *project.table("project", "optional-dependencies"),
        *project.table("tool", "poetry", "extras"),
        *project.table("tool", "flit", "metadata", "requires-extra"),
        *project.setup_py.extras,
        *dict(project.setup_cfg).get("options.extras_require", ()),
    }
    for name in sorted(extras):
        yield from extra(project, name)
    for name in sorted({*project.table("dependency-groups"), *project.table("tool", "poetry", "group")}):
        yield from group(project, name)


def for_building(project: Manifests) -> Iterator[str]:
    system = project.table("build-system")
    yield from system.get("requires", [])
    yield from project.setup_py.lines("setup_requires")
    yield from _from_setup_cfg(project, "options", "setup_requires")
    # These backends ask for further packages only once they run.
    backend = system.get("build-backend", "setuptools")
    if backend.startswith("setuptools"):
        yield from ("setuptools", "wheel")
    elif backend.startswith(("hatchling", "pdm")):
        yield "editables"


def extra(project: Manifests, name: str) -> Iterator[str]:
    yield from project.table("project", "optional-dependencies").get(name, [])
    yield from project.table("tool", "flit", "metadata", "requires-extra").get(name, [])
    yield from _from_setup_cfg(project, "options.extras_require", name)
    yield from _from_dynamic(project, "optional-dependencies", name)
    yield from expanded(project.snapshot, project.setup_py.extras.get(name, []))
    declared = project.table("tool", "poetry", "dependencies")
    wanted = project.table("tool", "poetry", "extras").get(name, [])
    yield from _from_poetry({key: declared[key] for key in wanted if key in declared}, with_optional=True)


def group(project: Manifests, name: str) -> Iterator[str]:
    if name in (groups := project.table("dependency-groups")):
        yield from resolve_dependency_groups(groups, name)
    yield from _from_poetry(project.table("tool", "poetry", "group", name, "dependencies"))
    yield from expanded(project.snapshot, project.table("tool", "pdm", "dev-dependencies").get(name, []))


def _named(project: Manifests, names: Iterable[str]) -> Iterator[str]:
    for name in names:
        yield from extra(project, name)
        yield from group(project, name)
        yield from _from_hatch(project, name)
        for path in _FILES:
            yield from from_file(project.snapshot, f"{path.format(name)}.txt")


def _from_setup_cfg(project: Manifests, section: str, key: str) -> Iterator[str]:
    value = re.sub(r"^file:", "-r", project.setup_cfg.get(section, key, fallback=""))
    return expanded(project.snapshot, value.splitlines())


def _from_dynamic(project: Manifests, *keys: str) -> Iterator[str]:
    files = project.table("tool", "setuptools", "dynamic", *keys).get("file", [])
    for path in as_list(files):
        yield from from_file(project.snapshot, path)


def _from_poetry(table: dict[str, Any], *, with_optional: bool = False) -> Iterator[str]:
    for name, declared in table.items():
        for entry in as_list(declared):
            entry = entry if isinstance(entry, dict) else {"version": entry}
            if name == "python" or (entry.get("optional") and not with_optional):
                continue
            if "version" not in entry:
                yield from_source(name, entry)
                continue
            dependency = Dependency(name, entry["version"], extras=entry.get("extras"))
            if "markers" in entry:
                dependency.marker = entry["markers"]
            elif "python" in entry:
                dependency.python_versions = entry["python"]
            yield dependency.to_pep_508()


def _from_pipfile(project: Manifests, section: str) -> Iterator[str]:
    for name, entry in table_in(project.toml("Pipfile"), section).items():
        entry = entry if isinstance(entry, dict) else {"version": entry}
        extras = f"[{','.join(entry['extras'])}]" if "extras" in entry else ""
        version = entry.get("version", "*")
        yield from_source(name + extras, entry) + ("" if version == "*" else version)


def from_source(name: str, source: dict[str, Any]) -> str:
    """Returns the requirement line for a uv, Poetry or Pipenv dependency that comes from a folder, git or a URL."""
    if "path" in source:
        return f"./{source['path']}"
    if "git" in source:
        revision = next((f"@{source[key]}" for key in ("rev", "ref", "tag", "branch") if key in source), "")
        folder = f"#subdirectory={source['subdirectory']}" if "subdirectory" in source else ""
        url = re.sub(r"^(git@[^:/]+):", r"ssh://\1/", source["git"].removeprefix("git+"))
        return f"{name} @ git+{url}{revision}{folder}"
    return f"{name} @ {source['url']}" if "url" in source else name


def _from_hatch(project: Manifests, name: str) -> Iterator[str]:
    environment = project.table("tool", "hatch", "envs", name) or table_in(project.toml("hatch.toml"), "envs", name)
    yield from environment.get("dependencies", [])
    yield from environment.get("extra-dependencies", [])
    for feature in environment.get("features", []):
        yield from extra(project, feature)
    for included in environment.get("dependency-groups", []):
        yield from group(project, included)
