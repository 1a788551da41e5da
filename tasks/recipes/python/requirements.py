"""Decides what a Python project needs in order to run its tests."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from ownbench.tasks.recipes.manifests import join_path
from ownbench.tasks.recipes.python import declarations
from ownbench.tasks.recipes.python.imports import Imports, is_imported
from ownbench.tasks.recipes.python.locks import locked_commit, workspace_of
from ownbench.tasks.recipes.python.manifests import Manifests
from ownbench.tasks.recipes.python.requirement_lines import expanded, name_of, names_in, parsed, without_credentials
from ownbench.tasks.recipes.python.tox import Tox
from ownbench.tasks.recipes.python.workflows import installed_for_tests
from ownbench.tasks.repo.paths import is_test

# Tests seldom need these, and they are slow to install, quick to change and apt to conflict.
_DEVELOPMENT_TOOL = re.compile(
    r"(ruff|black|isort|flake8|pylint|mypy|(based)?pyright|ty|pyrefly|pre-commit|prek|tox|nox|twine|sphinx|furo|mkdocs"
    r"|mkdocstrings|myst|types|bandit|safety|codespell|towncrier|reno|bump2?version|bump-my-version|commitizen|build"
    r"|hatch|poetry|pdm|flit|uv|pip-tools|pip-compile-multi|jupyter|jupyterlab|notebook|ipython|ipykernel|ipdb)(-.*)?"
    r"|sphinxcontrib.*|.*-stubs|coverage|codecov|(python-)?coveralls|codacy-coverage"
)
_LOCAL_PATH = re.compile(
    r"(?:[\w.-]+(?:\[.*\])? *@ *)?(?:file:(?:///\$\{PROJECT_ROOT\}/)?|\{root:uri\}/?|(?=\.))([^\[\s#]*)"
)
# Only these are installed just because a test imports them: anyone could publish a package under another name.
_WELL_KNOWN = (
    "attrs", "flaky", "freezegun", "hypothesis", "mock", "nose", "numpy", "packaging", "parameterized", "pretend",
    "python-dateutil", "pytz", "pyyaml", "requests", "responses", "setuptools", "six", "testfixtures",
    "typing-extensions",
)  # fmt: skip


def needed_lines(project: Manifests, tox: Tox, imports: Imports) -> list[str]:
    """Returns the runtime and test requirements, plus any other declared package that the tests import."""
    for_tests = list(declarations.for_tests(project, tox))
    for_development = list(declarations.for_development(project))
    in_workflow = list(expanded(project.snapshot, installed_for_tests(project.snapshot)))
    if not any(_is_for_tests(name) for name in names_in(for_tests) - {"setuptools", "wheel", "pip"}):
        for_tests += for_development + in_workflow
    unused = {name for name in names_in(for_tests) if not (_is_for_tests(name) or _is_used(name, project, imports))}
    lines = [*declarations.runtime(project), *(line for line in for_tests if not names_in([line]) & unused)]
    for others in (for_development, in_workflow, declarations.optional(project), _WELL_KNOWN):
        known = names_in(collect_requirements(project, lines).requirements)
        for line in others:
            for name in names_in([line]) - known:
                # A package may be listed twice: keep each line with a platform marker, but only the first plain range.
                if is_imported(name, imports.by_tests) and (";" in line or name not in names_in(lines)):
                    lines.append(line)
    return lines


def _is_for_tests(name: str) -> bool:
    return _DEVELOPMENT_TOOL.fullmatch(name) is None


def _is_used(name: str, project: Manifests, imports: Imports) -> bool:
    """Returns whether the project imports a package, or a test starts it as a program."""
    starts = rf"""["'](python -m )?{name}["' ]"""
    return is_imported(name, imports.by_tests | imports.by_source) or any(
        path.endswith(".py") and is_test(path) for path in project.snapshot.files_matching(starts)
    )


@dataclass
class RequirementSet:
    """Requirement lines, sorted into packages, local projects and installer options."""

    requirements: set[str] = field(default_factory=set)
    """The packages that come from an index or a URL."""
    local: dict[str, Manifests] = field(default_factory=dict)
    """Other projects of the repository that are installed from the tree, by their folder."""
    options: list[str] = field(default_factory=list)
    """The lines that name an index or a constraint."""


def collect_requirements(project: Manifests, lines: Iterable[str]) -> RequirementSet:
    """Sorts requirement lines by kind, following references to extras, groups and the repository's other projects."""
    collected = RequirementSet()
    waiting = [(project, line) for line in lines]
    seen = set()
    for owner, line in waiting:
        if (owner.snapshot.folder, line) in seen:
            continue
        seen.add((owner.snapshot.folder, line))
        if line.startswith("--group "):
            waiting += [(owner, inner) for inner in declarations.group(owner, line.split()[-1])]
        elif line.startswith("-"):
            collected.options.append(line)
        elif local := _local_project(owner, line):
            extras = re.findall(r"[\w.-]+", line.partition("[")[2].partition("]")[0])
            waiting += [(local, inner) for name in extras for inner in declarations.extra(local, name)]
            waiting += [(local, inner) for inner in declarations.runtime(local)]
            if local.snapshot.folder != project.snapshot.folder and local.is_package:
                collected.local[local.snapshot.folder] = local
        else:
            collected.requirements.update(
                text for found in parsed([line]) for text in _remote_requirement(owner, found)
            )
    return collected


def _local_project(owner: Manifests, line: str) -> Manifests | None:
    if path := _LOCAL_PATH.match(line):
        return _project_at(owner, path[1])
    for name in names_in([line]):
        if name == canonicalize_name(owner.name or ""):
            return owner
        declarer, source = _uv_source(owner, name)
        if "path" in source:
            return _project_at(declarer, source["path"])
        if source.get("workspace"):
            top = workspace_of(owner)
            folders = (posixpath.dirname(path) for path in top.snapshot.files if path.endswith("pyproject.toml"))
            members = filter(None, (_project_at(top, folder) for folder in folders))
            return next((member for member in members if canonicalize_name(member.name or "") == name), None)
    return None


def _project_at(project: Manifests, path: str) -> Manifests | None:
    folder = join_path(project.snapshot.folder, path)
    if folder == project.snapshot.folder:
        return project
    return None if folder.startswith(("..", "/")) else Manifests(project.snapshot.inside(folder))


def _uv_source(project: Manifests, name: str) -> tuple[Manifests, dict[str, str]]:
    for declarer in (project, workspace_of(project)):
        for key, source in declarer.table("tool", "uv", "sources").items():
            if canonicalize_name(key) == name:
                return declarer, source[0] if isinstance(source, list) else source
    return project, {}


def _remote_requirement(owner: Manifests, requirement: Requirement) -> Iterator[str]:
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
