"""Says how a task's tests are run, and which of them the change concerns."""

import re
from collections.abc import Sequence

from ownbench.schemas.changes import Change
from ownbench.tasks.build.parts import Part
from ownbench.tasks.layout import Plan, Suite
from ownbench.tasks.paths import is_test, owner_of, pattern_of_tests, within

MAX_NEARBY_FILES = 20
LISTENS = r"[Ll]isten[A-Za-z]*(::bind)?\(|bind\(|Server\(\("
FIXED_PORT = r"""["'](localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\])?(:|["'], *)[0-9]{4,5}["')]|listen\([0-9]{4,5}[,)]"""


def plan_for(change: Change, parts: Sequence[Part]) -> Plan:
    paths = dict.fromkeys((*change.reference_paths, *change.test_paths))
    return Plan(
        suites=tuple(_suite(change, part, is_alone=len(parts) == 1) for part in parts),
        test_path_pattern=pattern_of_tests(change.projects),
        # JSON cannot hold a name that is not UTF-8; the patches, which can, are what counts.
        changed_paths=tuple(path.encode(errors="replace").decode() for path in paths),
    )


def _suite(change: Change, part: Part, *, is_alone: bool) -> Suite:
    recipe, folder = part.recipe, part.settings.path
    folders = [project.path for project in change.projects]

    def own(paths: Sequence[str]) -> list[str]:
        return [inside for path in paths if owner_of(path, folders) == folder and (inside := within(folder, path))]

    def runnable(paths: Sequence[str]) -> list[str]:
        removed = part.base.files.keys() - part.merged.files.keys()
        return [path for path in paths if path not in removed and re.search(recipe.test_file_pattern, path)]

    takes_files = "{files}" in recipe.test
    changed = runnable(own(change.test_paths)) if takes_files else []
    nearby = [
        path
        for path in runnable(part.language.tests_near(part.merged, own(change.reference_paths)))
        if path not in changed and re.search(pattern_of_tests(change.projects), part.merged.prefix + path)
    ]
    shared_support = [path for path in change.test_paths if owner_of(path, folders) is None]
    skip = recipe.skip_argument
    return Suite(
        project=folder,
        command=recipe.test if is_alone else f"{part.activation}; {recipe.test}",
        id_style=recipe.id_style,
        id_prefix="" if is_alone else f"{folder}: ",
        test_seconds=part.settings.test_seconds,
        changed_files=tuple(changed),
        support_changed=len(changed) < len(own(change.test_paths)) + len(shared_support),
        rest_arguments=tuple(skip.format(file=path) for path in changed) if skip else (),
        nearby_files=tuple(nearby[:MAX_NEARBY_FILES]) if takes_files else None,
        binds_fixed_port=_binds_fixed_port(part),
    )


def _binds_fixed_port(part: Part) -> bool:
    files = set(part.merged.files_matching(FIXED_PORT)) & set(part.merged.files_matching(LISTENS))
    with_tests_inside = part.merged.files_matching(r"#\[cfg\(test\)\]") if files else []
    return any(is_test(path) or path in with_tests_inside for path in files)
