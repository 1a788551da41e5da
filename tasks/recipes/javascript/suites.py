"""Finds how each package of a project runs its tests, and what must be built first."""

import re
from dataclasses import dataclass, replace

from ownbench.tasks.recipes.javascript.manifests import CODE, JsProject, PackageJson
from ownbench.tasks.recipes.javascript.runners import (
    JEST,
    MOCHA,
    NODE,
    RUNNERS,
    VITEST,
    RunnerInvocation,
    parse_invocation,
)
from ownbench.tasks.recipes.javascript.scripts import ShellCommand, commands_of, only_checks, program_of
from ownbench.tasks.repo.paths import is_test, owner_of

_FANS_OUT = re.compile(r"\b(turbo|nx|lerna|wsrun|workspaces?)\b|\s(-r|--recursive|-ws|--filter)\b")
_NOT_UNIT_TESTS = re.compile(r"e2e|browser|bench|watch|debug|lint|type|update|perf")
_BUILT_FOLDERS = ("dist", "build", "lib", "out")


@dataclass(frozen=True)
class PackageSuite:
    """One call of a test runner in a package's test script, with the commands around it."""

    folder: str
    call: RunnerInvocation
    before: tuple[ShellCommand, ...] = ()
    """The commands that the script runs before the tests, without linters."""
    after: tuple[ShellCommand, ...] = ()
    """The project's own Node scripts that run after the tests. Other tools are dropped, as they may upload reports."""
    apart: tuple[str, ...] = ()
    """The nested folders to skip, because they have suites of their own."""


def suites_of(project: JsProject) -> list[PackageSuite]:
    at_root = _suites_from_scripts(project, project.root)
    # Jest and Vitest find the members' tests by themselves, with settings that only the root may have.
    covers_all = any(suite.call.runner in (JEST, VITEST) for suite in at_root)
    if covers_all and not _FANS_OUT.search(" ".join(map(" ".join, commands_of(project.root.scripts, "test")))):
        return at_root
    of_members = [suite for member in project.members for suite in _suites_from_scripts(project, member)]
    if not at_root and not of_members:
        return _inferred_suites(project)
    folders = sorted({suite.folder for suite in of_members})
    return [
        replace(suite, apart=tuple(f for f in folders if suite.folder == "." or f.startswith(f"{suite.folder}/")))
        for suite in (*at_root, *of_members)
    ]


def builds_of(project: JsProject, suites: list[PackageSuite]) -> dict[str, list[ShellCommand]]:
    """Returns each folder's build commands in dependency order. They run with the tests, to build the solution."""
    builds = {}
    for package in _dependencies_first(project):
        name = next((name for name in ("build", "compile") if name in package.scripts), "")
        commands = [command for command in commands_of(package.scripts, name) if not only_checks(command)]
        is_in_script = any(set(commands) <= set(suite.before) for suite in suites if suite.folder == package.folder)
        is_depended_on = any(package.name in other.dependencies for other in project.packages)
        if not name or not commands:
            continue
        if (
            _lacks_entry(project, package)
            if is_depended_on
            else not is_in_script and _tests_need_build(project, package)
        ):
            builds[package.folder] = commands
    return builds


def _suites_from_scripts(project: JsProject, package: PackageJson) -> list[PackageSuite]:
    others = (name for name in package.scripts if re.match(r"(test|unit|jest|mocha|vitest)", name))
    likely = sorted((name for name in others if not _NOT_UNIT_TESTS.search(name)), key=lambda n: "unit" not in n)
    for name in ("test", *likely):
        if suites := _suites_in(project, package, commands_of(package.scripts, name)):
            return suites
    return []


def _suites_in(project: JsProject, package: PackageJson, commands: list[ShellCommand]) -> list[PackageSuite]:
    nyc_files = (project.snapshot.text(package.path(name)) for name in (".nycrc", ".nycrc.json", ".nycrc.yml"))
    nyc_loads_code = "require" in f"{package.fields.get('nyc')} {' '.join(nyc_files)}"
    before: list[ShellCommand] = []
    suites = []
    for command in commands:
        if call := parse_invocation(command, nyc_loads_code=nyc_loads_code):
            suites.append(PackageSuite(package.folder, call, tuple(before)))
            before = [step for step in before if step[0] in ("cd", "export")]
        elif not only_checks(command) and not _tests_members(command):
            before.append(command)
    after = tuple(step for step in before if step[0] == "node" and "node_modules" not in " ".join(step))
    return [*suites[:-1], *(replace(last, after=after) for last in suites[-1:])]


def _tests_members(command: ShellCommand) -> bool:
    return bool(_FANS_OUT.search(" ".join(command))) and any(word.startswith("test") for word in command)


def _inferred_suites(project: JsProject) -> list[PackageSuite]:
    """Infers the runner from the dependencies or the tests' imports, for a project whose scripts call none."""
    scripts = {program_of(word) for command in commands_of(project.root.scripts, "test") for word in command}
    for runner in (VITEST, JEST, MOCHA):
        if runner.name in project.external:
            launch = ("vitest", "run") if runner is VITEST else (runner.name,)
            return [PackageSuite(".", RunnerInvocation(runner, launch, ("--recursive",) if runner is MOCHA else ()))]
    imports_it = any(map(is_test, project.snapshot.files_matching("[\"']node:test[\"']")))
    is_plain = scripts & set(NODE.programs) and not any(runner.name in scripts for runner in RUNNERS[:-1])
    if imports_it or is_plain:
        return [PackageSuite(".", RunnerInvocation(NODE, ("tsx",) if "tsx" in project.external else ("node",)))]
    return []


def _dependencies_first(project: JsProject) -> list[PackageJson]:
    ordered: list[PackageJson] = []
    waiting = [*project.members, project.root]
    while waiting:
        names = {package.name for package in waiting}
        ready = [package for package in waiting if not (names - {package.name}) & package.dependencies.keys()]
        ordered += ready or waiting[:1]  # in a cycle, any may be first
        waiting = [package for package in waiting if package not in ordered]
    return ordered


def _lacks_entry(project: JsProject, package: PackageJson) -> bool:
    """Returns whether an entry point of the package is not committed, and so must be built."""
    stated = repr([package.fields.get(key) for key in ("main", "exports", "bin")])
    entries = [package.path(path) for path in re.findall(r"'([^'*]*[/.][^'*]*[^'*./])'(?!:)", stated)]
    files = project.snapshot.files
    return any(
        not {entry, f"{entry}.js", f"{entry}/index.js"} & files.keys() for entry in entries if ".d." not in entry
    )


def _tests_need_build(project: JsProject, package: PackageJson) -> bool:
    """Returns whether the package's tests import its build output, or are themselves build output."""
    files, folders = project.snapshot.files, [other.folder for other in project.packages]
    absent = [name for name in _BUILT_FOLDERS if not any(path.startswith(f"{package.path(name)}/") for path in files)]
    targets = [rf"(\.\./)+({'|'.join(absent)})(/[^\"']*)?"] if absent else []
    if _lacks_entry(project, package):
        targets += [r"\.\.(/\.\.)*/?", *([package.name] if re.fullmatch(r"[\w@/.-]+", package.name) else [])]
    if absent and re.search(rf"(?<![\w-])({'|'.join(absent)})/", package.scripts.get("test", "")):
        return True
    importing = project.snapshot.files_matching(rf"(from|require|import)[ (]*[\"']({'|'.join(targets)})[\"']")
    return bool(targets) and any(
        is_test(path) and re.search(CODE, path) and owner_of(path, folders) == package.folder for path in importing
    )
