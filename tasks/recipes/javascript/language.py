"""Makes the recipe for a JavaScript or TypeScript project."""

import re
from dataclasses import replace
from pathlib import Path

from ownbench.schemas.ci import CiJob
from ownbench.schemas.errors import UnbuildableError
from ownbench.schemas.settings import ProjectSettings
from ownbench.tasks.recipes.javascript.dependencies import files_to_install_from
from ownbench.tasks.recipes.javascript.imports import tests_need_no_package
from ownbench.tasks.recipes.javascript.installers import Installer, installer_of
from ownbench.tasks.recipes.javascript.locks import npm_lock_fits
from ownbench.tasks.recipes.javascript.manifests import CODE, MANIFEST, PNPM_WORKSPACE, JsProject
from ownbench.tasks.recipes.javascript.node_version import choose_node
from ownbench.tasks.recipes.javascript.registry import require_registry, resolve
from ownbench.tasks.recipes.javascript.runners import NODE
from ownbench.tasks.recipes.javascript.scripts import commands_of
from ownbench.tasks.recipes.javascript.suites import builds_of, suites_of
from ownbench.tasks.recipes.manifests import NO_RECIPE
from ownbench.tasks.recipes.recipe import Recipe, UvRunner
from ownbench.tasks.repo.paths import is_test, owner_of
from ownbench.tasks.repo.snapshot import Snapshot
from ownbench.tasks.runtime.templating import render
from ownbench.warehouse.analysis.format import some

FROZEN = "frozen/"
LATE = "npm could not resolve the dependencies as of the day of the merge, so later ones are pinned."
NO_TOOLS = (
    "The project's development tools could not be fetched from the npm registry, so the agent's sandbox lacks them. "
    "The tests need only Node."
)
TEST_FILE = (
    r"^(?!(.*/)?_*(fixtures?|helpers?|support|mocks|snapshots|node_modules)_*/)(?!.*\.d\.[cm]?ts$)"
    rf"(?!(.*/)?_*(helpers?|setup|common|utils?){CODE}).*{CODE}"
)
HELPERS = tuple(sorted(Path(__file__).parent.glob("js_*.cjs")))
_COMPILED_ON_INSTALL = re.compile(r"\b(node-gyp|node-addon-api|nan|prebuild-install|node-pre-gyp)[\"@/]")
_LOCK_FILLER = Path(__file__).with_name("fill_yarn_lock.cjs")
_GIT_HOOKS = re.compile(r"husky|hook|pre-commit")


class JavaScript:
    """Implements `Language` for projects that have a package.json."""

    name = "javascript"
    manifests: tuple[str, ...] = (MANIFEST,)
    has_workspaces = True

    def recognises(self, snapshot: Snapshot) -> bool:
        """Returns whether the folder is a project. A package.json with only tools for nested projects is not."""
        code = [path for path in snapshot.files if re.search(CODE, path)]
        if MANIFEST not in snapshot.files or not code:
            return False
        if PNPM_WORKSPACE in snapshot.files or '"workspaces"' in snapshot.text(MANIFEST):
            return True
        nested = [folder for folder in JsProject(snapshot).nested_folders if not is_test(f"{folder}/")]
        is_own = [owner_of(path, nested) is None for path in code if is_test(path)]
        return any(is_own) or not is_own

    def detect(self, base: Snapshot, merged: Snapshot, settings: ProjectSettings, job: CiJob) -> Recipe:
        before, after = JsProject(base), JsProject(merged)
        suites = suites_of(after)
        if not suites and not settings.test:
            raise UnbuildableError(
                NO_RECIPE,
                f"No script in {merged.prefix}{MANIFEST} runs node:test, Jest, Vitest or Mocha. Give the project a "
                "`test` command that writes a JUnit report, in ownbench.toml.",
            )
        node = choose_node(after, oldest=18 if any(suite.call.runner is NODE for suite in suites) else 16)
        runners = "its own command" if settings.test else " and ".join({s.call.runner.title: 0 for s in suites})
        source = _source_of_dependencies(before, after)
        installer = installer_of(source)
        has_packages = bool(source.external or source.members or source.has_path_dependencies)
        recipe = Recipe(
            language=self.name,
            summary=f"Node {node} with {installer.program}, tested with {runners}",
            image=f"node:{node}-bookworm-slim",
            packages=("python3",),  # for the grader
            toolchain=None,
            activate=render(__package__, "activate.sh.j2", folder=merged.folder, installer=installer),
            install=render(__package__, "installer.sh.j2", installer=installer) if settings.setup else "",
            setup=(),
            test=settings.test or render(__package__, "test.sh.j2", suites=suites, builds=builds_of(after, suites)),
            id_style="dotted",
            test_file_pattern=TEST_FILE,
            helpers=() if settings.test else HELPERS,
            litter=("node_modules", "*.tsbuildinfo", ".nyc_output/", "**/.yarn/install-state.gz"),
            programs=("node", "npm"),
        )
        if settings.setup is not None or not has_packages:
            return recipe
        removed = sorted(before.external.keys() - source.external.keys())
        warning = f"The change removes {some(removed)}. Removed packages are not installed, so code using one may fail."
        return replace(
            _with_install_steps(recipe, source, installer),
            added_dependencies=tuple(sorted(after.external.keys() - before.external.keys())),
            warnings=(warning,) if removed else (),
        )

    def freeze(self, recipe: Recipe, base: Snapshot, merged: Snapshot, cache: Path, run_uv: UvRunner) -> Recipe:
        if not recipe.dependency_files:
            return recipe
        after = JsProject(merged)
        try:
            return _with_lock_file(recipe, _source_of_dependencies(JsProject(base), after), merged, cache)
        except UnbuildableError:
            suites = suites_of(after)
            if not recipe.helpers or builds_of(after, suites) or not tests_need_no_package(after, suites):
                raise
        return replace(
            recipe, install="", setup=(), rebuild=(), dependency_files={}, added_dependencies=(), warnings=(NO_TOOLS,)
        )

    def shipped(self, snapshot: Snapshot) -> set[str]:
        project = JsProject(snapshot)
        listed = project.root.fields.get("files")
        tops = {path.partition("/")[0] for path in snapshot.files}
        named = set(re.findall(r"[\w.-]+", repr([listed, *map(project.root.fields.get, ("main", "exports", "bin"))])))
        # If the package publishes build output, the source of that output is known only when there is a `src`.
        code = {top for top in tops & (named | {"src"}) if top == "src" or not re.search(r"\.(md|json)$|^[A-Z]+$", top)}
        return code if listed and not project.members and ("src" in code or not named & {"dist", "build"}) else set()


def _source_of_dependencies(before: JsProject, after: JsProject) -> JsProject:
    """Picks the commit whose dependencies to install: the merged one, or the base if the change only removes some."""
    has_same_members = [member.folder for member in before.members] == [member.folder for member in after.members]
    return before if has_same_members and after.external.items() < before.external.items() else after


def _with_install_steps(recipe: Recipe, project: JsProject, installer: Installer) -> Recipe:
    outside = sorted(name for name, wanted in project.external.items() if wanted.startswith("workspace:"))
    if outside and installer.lock_name not in project.snapshot.files:
        raise UnbuildableError(
            NO_RECIPE,
            f"`{project.snapshot.folder}` depends on {outside[0]} from a workspace around it. Give the workspace's "
            "own folder as the project's `path` in ownbench.toml.",
        )
    files = files_to_install_from(project, installer)
    if installer.kind == "yarn":
        files[_LOCK_FILLER.name] = _LOCK_FILLER.read_text(encoding="utf-8")
    after_install = {
        package.folder: [step for step in commands_of(package.scripts, "postinstall") if not _is_hook(step)]
        for package in project.packages
    }
    values = {"installer": installer, "in_tree": project.has_path_dependencies, "after_install": after_install}
    compiles = _COMPILED_ON_INSTALL.search(files.get(installer.lock_name, ""))
    return replace(
        recipe,
        packages=(*recipe.packages, *(("build-essential",) if compiles else ())),
        install=render(__package__, "install.sh.j2", **values),
        setup=(render(__package__, "setup.sh.j2", **values).strip(),),
        rebuild=(generate,) if (generate := render(__package__, "postinstall.sh.j2", **values).strip()) else (),
        dependency_files={FROZEN + path: text for path, text in files.items()},
    )


def _is_hook(command: tuple[str, ...]) -> bool:
    return _GIT_HOOKS.search(" ".join(command)) is not None


def _with_lock_file(recipe: Recipe, project: JsProject, merged: Snapshot, cache: Path) -> Recipe:
    installer = installer_of(project)
    files = {path.removeprefix(FROZEN): text for path, text in recipe.dependency_files.items()}
    lock = files.get(installer.lock_name)
    if lock and (installer.kind != "npm" or npm_lock_fits(project, lock)):
        # Yarn may have settings for its registry that npm does not read.
        if installer.program != "yarn":
            require_registry(project.external)
        return recipe
    local = {path: project.snapshot.text(path) for path in project.local_manifests}
    resolved = resolve(local | files, installer.lock_name, merged.committed_at, cache / "npm")
    files[installer.lock_name] = resolved.lock
    if resolved.ignores_peers:
        files[".npmrc"] = files.get(".npmrc", "") + "legacy-peer-deps=true\n"
    compiles = ("build-essential",) if _COMPILED_ON_INSTALL.search(resolved.lock) else ()
    return replace(
        recipe,
        packages=tuple(dict.fromkeys((*recipe.packages, *compiles))),
        dependency_files={FROZEN + path: text for path, text in files.items()},
        warnings=(*recipe.warnings, *(() if resolved.is_as_of_merge else (LATE,))),
    )
