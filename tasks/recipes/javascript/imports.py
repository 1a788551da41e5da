"""Checks whether a JavaScript project's code imports any of its dependencies."""

import re

from ownbench.tasks.recipes.javascript.manifests import CODE, JsProject
from ownbench.tasks.recipes.javascript.runners import NODE
from ownbench.tasks.recipes.javascript.suites import PackageSuite
from ownbench.tasks.repo.paths import is_source, is_test

_IMPORT = "(from|require|import|resolve)[ (]*[\"']"
_TOOL_SETTINGS = re.compile(r"(^|/)[^/]*\.config\.[cm]?[jt]s$")


def tests_need_no_package(project: JsProject, suites: list[PackageSuite]) -> bool:
    """Returns whether the tests run on Node alone, because every dependency is only a tool, such as a linter."""
    is_unaided = all(
        suite.call.runner is NODE
        and not suite.before
        and "node" in suite.call.launch
        and not any(name in word for word in suite.call.launch for name in project.external)
        for suite in suites
    )
    at_run_time = any(project.root.table(kind) for kind in ("dependencies", "peerDependencies"))
    if not suites or not is_unaided or at_run_time or project.members or project.has_path_dependencies:
        return False
    names = "|".join(name for name in project.external if re.fullmatch(r"[\w@/.-]+", name))
    return not any(
        re.search(CODE, path)
        and (is_source(path) or is_test(path))
        and not _TOOL_SETTINGS.search(path)
        and not re.search(r"[.-]d\.[cm]?ts$", path)
        for path in project.snapshot.files_matching(f"{_IMPORT}({names})[/\"']")
    )
