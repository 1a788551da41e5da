"""What a project's files import."""

import re

from ownbench.tasks.recipes.javascript.manifests import CODE, Project
from ownbench.tasks.recipes.javascript.runners import NODE
from ownbench.tasks.recipes.javascript.suites import Suite
from ownbench.tasks.repo.paths import is_source, is_test

_IMPORT = "(from|require|import|resolve)[ (]*[\"']"
_TOOL_SETTINGS = re.compile(r"(^|/)[^/]*\.config\.[cm]?[jt]s$")


def tests_need_no_package(project: Project, suites: list[Suite]) -> bool:
    """Whether Node runs the tests unaided, so that every dependency is a tool, such as a linter."""
    is_unaided = all(
        suite.call.runner is NODE
        and not suite.before
        and "node" in suite.call.launch
        and not any(name in word for word in suite.call.launch for name in project.fetched)
        for suite in suites
    )
    at_run_time = any(project.root.table(kind) for kind in ("dependencies", "peerDependencies"))
    if not suites or not is_unaided or at_run_time or project.members or project.depends_on_its_files:
        return False
    names = "|".join(name for name in project.fetched if re.fullmatch(r"[\w@/.-]+", name))
    return not any(
        re.search(CODE, path)
        and (is_source(path) or is_test(path))
        and not _TOOL_SETTINGS.search(path)
        and not re.search(r"[.-]d\.[cm]?ts$", path)
        for path in project.snapshot.files_matching(f"{_IMPORT}({names})[/\"']")
    )
