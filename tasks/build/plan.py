"""Makes a task's plan.json, which says how its tests are run and which of them the change touches."""

import posixpath
import re
from collections.abc import Iterable, Sequence

from ownbench.schemas.changes import Change
from ownbench.schemas.records import GRADER_VERSION
from ownbench.tasks.build.projects import ProjectBuild
from ownbench.tasks.repo.paths import holds_tests, is_test, owner_of, pattern_of_tests, within
from ownbench.tasks.runtime.text import without_surrogates
from ownbench.tasks.task_folder import CALL_LIMITS, CONFIRMATIONS, Suite, VerifierPlan
from ownbench.tasks.verifier.runner_settings import is_shared, settings_in
from ownbench.tasks.verifier.running import REBUILD_SECONDS

LISTENS = r"[Ll]isten[A-Za-z]*(::bind)?\(|bind\(|Server\(\("
FIXED_PORT = r"""["'](localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\])?(:|["'], *)[0-9]{4,5}["')]|listen\([0-9]{4,5}[,)]"""


def plan_for(change: Change, builds: Sequence[ProjectBuild]) -> VerifierPlan:
    roles = change.roles
    return VerifierPlan(
        grader_version=GRADER_VERSION,
        suites=tuple(_suite(change, build, is_alone=len(builds) == 1) for build in builds),
        test_path_pattern=pattern_of_tests(change.projects),
        test_files=_for_json(roles.test_files),
        source_files=_for_json(roles.source_files),
        runner_settings=_changed_runner_settings(change, builds[0]),
        changed_paths=_for_json(dict.fromkeys((*change.reference_paths, *change.test_paths))),
        incidental_paths=_for_json(path for path in roles.incidental_paths if path in change.reference_paths),
    )


def _for_json(paths: Iterable[str]) -> tuple[str, ...]:
    """Makes paths safe for JSON, which cannot hold a name that is not UTF-8. The patches keep the exact names."""
    return tuple(map(without_surrogates, paths))


def _changed_runner_settings(change: Change, build: ProjectBuild) -> dict[str, str]:
    before, after = build.base.inside("."), build.merged.inside(".")
    shared = {path: settings_in(path, after.text(path)) for path in change.reference_paths if is_shared(path)}
    return {path: own for path, own in shared.items() if own != settings_in(path, before.text(path))}


def _suite(change: Change, build: ProjectBuild, *, is_alone: bool) -> Suite:
    recipe, settings, folder = build.recipe, build.settings, build.settings.path
    folders, pattern = [project.path for project in change.projects], re.compile(pattern_of_tests(change.projects))

    def is_runnable(path: str) -> bool:
        is_removed = path in build.base.files and path not in build.merged.files
        is_a_test = pattern.search(whole := build.merged.prefix + path) and whole not in change.roles.source_files
        return bool(is_a_test and not is_removed and re.search(recipe.test_file_pattern, path))

    own = [
        inside for path in change.test_paths if owner_of(path, folders) == folder and (inside := within(folder, path))
    ]
    changed = list(filter(is_runnable, own)) if "{files}" in recipe.test else []
    shared_support = [path for path in change.test_paths if owner_of(path, folders) is None]
    # In Go and Rust a file is run together with those beside it.
    beside = {posixpath.dirname(path) for path in changed if path.endswith((".go", ".rs"))}
    others = (path for path in build.merged.files if path not in changed and posixpath.dirname(path) not in beside)
    skip = recipe.skip_argument
    return Suite(
        project=folder,
        command=recipe.test if is_alone else f"{build.activation}; {recipe.test}",
        ci_job=job.source if (job := change.ci_jobs.get(folder)) else None,
        id_style=recipe.id_style,
        id_prefix="" if is_alone else f"{folder}: ",
        test_seconds=settings.test_seconds if "test_seconds" in settings.model_fields_set else None,
        changed_files=tuple(changed),
        support_changed=len(changed) < len(own) + len(shared_support),
        rest_arguments=tuple(skip.format(file=path) for path in changed) if skip else (),
        other_files=_for_json(
            path for path, text in build.merged.texts(filter(is_runnable, others)).items() if holds_tests(text)
        ),
        regression_tests=settings.regression_tests,
        rebuild=recipe.rebuild if is_alone or not recipe.rebuild else (build.activation, *recipe.rebuild),
        rebuild_folders=recipe.rebuild_folders,
        runs_doctests=recipe.runs_doctests,
        binds_fixed_port=_binds_fixed_port(build),
    )


def verifier_seconds(plan: VerifierPlan) -> int:
    """Returns Harbor's time limit for the verifier. It is long, so the grader stops a hanging solution first."""
    calls = 2 * (1 + CONFIRMATIONS) + 1  # the changed tests and the other tests, each with its reruns, and the canary
    return sum(calls * (suite.test_seconds or CALL_LIMITS[-1]) + REBUILD_SECONDS for suite in plan.suites) + 300


def _binds_fixed_port(build: ProjectBuild) -> bool:
    files = set(build.merged.files_matching(FIXED_PORT)) & set(build.merged.files_matching(LISTENS))
    with_tests_inside = build.merged.files_matching(r"#\[cfg\(test\)\]") if files else []
    return any(is_test(path) or path in with_tests_inside for path in files)
