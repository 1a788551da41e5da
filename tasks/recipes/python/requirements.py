"""Decides what a Python project needs in order to run its tests."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from ownbench.tasks.recipes.python import declarations
from ownbench.tasks.recipes.python.imports import Imports, is_imported
from ownbench.tasks.recipes.python.lines import expanded, name_of, names_in, parsed, without_credentials
from ownbench.tasks.recipes.python.locks import locked_commit, workspace_of
from ownbench.tasks.recipes.python.manifests import Manifests
from ownbench.tasks.recipes.python.tox import Tox
from ownbench.tasks.recipes.python.workflows import installed_for_tests
from ownbench.tasks.repo.paths import is_test

# Tests seldom need these, and they are slow to install, quick to change and apt to conflict.
_TOOL_OF_OTHER_JOBS = re.compile(
    r"(ruff|black|isort|flake8|pylint|mypy|(based)?pyright|ty|pyrefly|pre-commit|prek|tox|nox|twine|sphinx|furo|mkdocs"
    r"|mkdocstrings|myst|types|bandit|safety|codespell|towncrier|reno|bump2?version|bump-my-version|commitizen|build"
    r"|hatch|poetry|pdm|flit|uv|pip-tools|pip-compile-multi|jupyter|jupyterlab|notebook|ipython|ipykernel|ipdb)(-.*)?"
    r"|sphinxcontrib.*|.*-stubs|coverage|codecov|(python-)?coveralls|codacy-coverage"
)
_LOCAL_PATH = re.compile(
    r"(?:[\w.-]+(?:\[.*\])? *@ *)?(?:file:(?:///\$\{PROJECT_ROOT\}/)?|\{root:uri\}/?|(?=\.))([^\[\s#]*)"
)
# Only these are installed on the strength of an import alone: anyone could have published another module's name.
_WELL_KNOWN = (
    "attrs", "flaky", "freezegun", "hypothesis", "mock", "nose", "numpy", "packaging", "parameterized", "pretend",
    "python-dateutil", "pytz", "pyyaml", "requests", "responses", "setuptools", "six", "testfixtures",
    "typing-extensions",
)  # fmt: skip


def needed_lines(project: Manifests, tox: Tox, imports: Imports) -> list[str]:
    """Its own requirements, its tests', and whatever else it declares that the tests import."""
    for_tests = list(declarations.for_tests(project, tox))
    for_development = list(declarations.for_development(project))
    in_workflow = list(expanded(project.snapshot, installed_for_tests(project.snapshot)))
    if not any(_is_for_tests(name) for name in names_in(for_tests) - {"setuptools", "wheel", "pip"}):
        for_tests += for_development + in_workflow
    unused = {name for name in names_in(for_tests) if not (_is_for_tests(name) or _is_used(name, project, imports))}
    lines = [*declarations.runtime(project), *(line for line in for_tests if not names_in([line]) & unused)]
    for others in (for_development, in_workflow, declarations.optional(project), _WELL_KNOWN):
        known = names_in(gather(project, lines).requirements)
        for line in others:
            for name in names_in([line]) - known:
                # A package that is listed twice is so for two kinds of machine, or with two ranges.
                if is_imported(name, imports.by_tests) and (";" in line or name not in names_in(lines)):
                    lines.append(line)
    return lines


def _is_for_tests(name: str) -> bool:
    return _TOOL_OF_OTHER_JOBS.fullmatch(name) is None


def _is_used(name: str, project: Manifests, imports: Imports) -> bool:
    """A test may also start it as a program."""
    starts = rf"""["'](python -m )?{name}["' ]"""
    return is_imported(name, imports.by_tests | imports.by_source) or any(
        path.endswith(".py") and is_test(path) for path in project.snapshot.files_matching(starts)
    )


@dataclass
class Gathered:
    requirements: set[str] = field(default_factory=set)
    """What comes from an index or an address."""
    local: dict[str, Manifests] = field(default_factory=dict)
    """Other projects of the repository that are installed from the tree, by their folder."""
    options: list[str] = field(default_factory=list)
    """Indexes and constraints."""


def gather(project: Manifests, lines: Iterable[str]) -> Gathered:
    """Follows references to the project's own extras and groups, and to other projects in the repository."""
    gathered = Gathered()
    waiting = [(project, line) for line in lines]
    seen = set()
    for owner, line in waiting:
        if (owner.snapshot.folder, line) in seen:
            continue
        seen.add((owner.snapshot.folder, line))
        if line.startswith("--group "):
            waiting += [(owner, inner) for inner in declarations.group(owner, line.split()[-1])]
        elif line.startswith("-"):
            gathered.options.append(line)
        elif local := _local_project(owner, line):
            extras = re.findall(r"[\w.-]+", line.partition("[")[2].partition("]")[0])
            waiting += [(local, inner) for name in extras for inner in declarations.extra(local, name)]
            waiting += [(local, inner) for inner in declarations.runtime(local)]
            if local.snapshot.folder != project.snapshot.folder and local.is_package:
                gathered.local[local.snapshot.folder] = local
        else:
            gathered.requirements.update(text for found in parsed([line]) for text in _remote(owner, found))
    return gathered


def _local_project(owner: Manifests, line: str) -> Manifests | None:
    if path := _LOCAL_PATH.match(line):
        return _beside(owner, path[1])
    for name in names_in([line]):
        if name == canonicalize_name(owner.name or ""):
            return owner
        declarer, source = _uv_source(owner, name)
        if "path" in source:
            return _beside(declarer, source["path"])
        if source.get("workspace"):
            top = workspace_of(owner)
            folders = (posixpath.dirname(path) for path in top.snapshot.files if path.endswith("pyproject.toml"))
            members = filter(None, (_beside(top, folder) for folder in folders))
            return next((member for member in members if canonicalize_name(member.name or "") == name), None)
    return None


def _beside(project: Manifests, path: str) -> Manifests | None:
    folder = posixpath.normpath(posixpath.join(project.snapshot.folder, path))
    if folder == project.snapshot.folder:
        return project
    return None if folder.startswith(("..", "/")) else Manifests(project.snapshot.inside(folder))


def _uv_source(project: Manifests, name: str) -> tuple[Manifests, dict[str, str]]:
    for declarer in (project, workspace_of(project)):
        for key, source in declarer.table("tool", "uv", "sources").items():
            if canonicalize_name(key) == name:
                return declarer, source[0] if isinstance(source, list) else source
    return project, {}


def _remote(owner: Manifests, requirement: Requirement) -> Iterator[str]:
    _, source = _uv_source(owner, name_of(requirement))
    if source.keys() & {"path", "workspace"}:
        return  # outside the repository
    url = requirement.url or declarations.from_source("", source).removeprefix(" @ ")
    if url.startswith("git+") and (commit := locked_commit(owner, name_of(requirement))):
        url = re.sub(r"(://[^/]*/[^@#]*)(@[^#]*)?", lambda address: f"{address[1]}@{commit}", url, count=1)
    if url:
        requirement.url, requirement.specifier = without_credentials(url), SpecifierSet()
    if not url.startswith(("file:", "{")):
        yield str(requirement)
