"""Makes the recipe for a Go module."""

import re
from pathlib import Path

from ownbench.schemas.ci import CiJob, Runner
from ownbench.schemas.errors import UnbuildableError
from ownbench.schemas.settings import ProjectSettings
from ownbench.tasks.recipes.go.modules import GoModule
from ownbench.tasks.recipes.manifests import NO_RECIPE
from ownbench.tasks.recipes.recipe import Recipe, UvRunner
from ownbench.tasks.repo.snapshot import Snapshot
from ownbench.tasks.runtime.templating import render
from ownbench.tasks.task_folder import AGENT_USER

TEST_FILE = r"^(?!(.*/)?testdata/).*_test\.go$"
RENAME_CLASHES = 'python3 -I "$OWNBENCH_ROOT/tests/run_go_names.py" || exit'
GO_TEST = 'python3 -I "$OWNBENCH_ROOT/tests/run_go.py" {report} {files}'
IMPORT = r'^(import)?[[:space:]]*([[:alnum:]_.]+ )?"[[:alnum:]-]+\.[[:alnum:]_./~-]+"'


class Go:
    """Implements `Language` for projects that have a go.mod."""

    name = "go"
    manifests: tuple[str, ...] = ("go.mod",)
    has_workspaces = False

    def recognises(self, snapshot: Snapshot) -> bool:
        return "go.mod" in snapshot.files and any(path.endswith(".go") for path in snapshot.files)

    def detect(self, base: Snapshot, merged: Snapshot, settings: ProjectSettings, job: CiJob) -> Recipe:
        if "go.mod" not in base.files:
            raise UnbuildableError(NO_RECIPE, f"At the base commit, `{base.folder}` had no go.mod.")
        before, after = GoModule(base), GoModule(merged)
        downloads = {"base": before} if before.requirements and not before.is_vendored else {}
        if {found.words for found in after.requirements} - {found.words for found in before.requirements}:
            downloads["added"] = after
        files = {f"{name}/{path}": text for name, module in downloads.items() for path, text in module.files().items()}
        if "base" in downloads:
            files["imports.txt"] = "".join(f"{package}\n" for package in _imported_packages(before))
        uses_c = any(path.endswith(".go") for path in merged.files_matching('^import "C"'))
        is_left_out = before.nearest_workspace is not None and before.workspace is None
        return Recipe(
            language=self.name,
            summary="Go, tested with `go test`",
            image="golang:1-bookworm",
            packages=("python3", *(("gcc", "libc6-dev") if uses_c else ())),
            toolchain=render(__package__, "toolchain.sh.j2", agent_user=AGENT_USER).strip(),
            activate=render(
                __package__, "activate.sh.j2", is_left_out=is_left_out, uses_c=uses_c, tags=_build_tags(job)
            ),
            install=render(__package__, "install.sh.j2", downloads=downloads, folder=base.folder),
            setup=(render(__package__, "setup.sh.j2").strip(),),
            test=f"{RENAME_CLASHES}; {settings.test or GO_TEST}",
            id_style="dotted",
            test_file_pattern=TEST_FILE,
            skip_argument=None if settings.test else "--ignore={file}",
            helpers=tuple(sorted(Path(__file__).parent.glob("run_*.py"))),
            dependency_files=files,
            added_dependencies=_added(before, after),
            programs=("go",),
        )

    def freeze(self, recipe: Recipe, base: Snapshot, merged: Snapshot, cache: Path, run_uv: UvRunner) -> Recipe:
        return recipe  # go.mod names exact versions

    def shipped(self, snapshot: Snapshot) -> set[str]:
        return set()


def _build_tags(job: CiJob) -> list[str]:
    """Returns the build tags of the job's first `go test`."""
    words = next((command.arguments for command in job.commands if command.runner is Runner.GO), ())
    tags = re.search(r"(?:^|\n)--?tags[=\n](.*)", "\n".join(words))
    return re.findall(r"[\w.]+", tags[1]) if tags else []


def _added(before: GoModule, after: GoModule) -> tuple[str, ...]:
    known = {found.words[0] for found in before.requirements}
    new = (found for found in after.requirements if not found.is_indirect and found.words[0] not in known)
    return tuple(sorted({" ".join(found.words) for found in new}))


def _imported_packages(module: GoModule) -> list[str]:
    """Returns the third-party packages that the module imports. Tasks with the same list share their compilation."""
    project = module.project
    lines = project.repository.command().grep(
        "-zoIE", "-e", IMPORT, project.commit, "--", project.folder, with_exceptions=False
    )
    required = tuple(f"{found.words[0]}/" for found in module.requirements)
    return sorted({package for package in re.findall(r'\.go\0.*"(.+)"', lines) if f"{package}/".startswith(required)})
