"""Renders the shell scripts that install a Python project's dependencies, and then the project itself."""

import posixpath
import re
from datetime import datetime

from ownbench.tasks.recipes.python import declarations
from ownbench.tasks.recipes.python.interpreter import allowed_pythons, fallback_pythons
from ownbench.tasks.recipes.python.manifests import Manifests
from ownbench.tasks.recipes.python.pinning import Pins
from ownbench.tasks.recipes.python.project import PythonProject
from ownbench.tasks.recipes.python.requirement_lines import names_in
from ownbench.tasks.repo.paths import is_source
from ownbench.tasks.runtime.templating import render

_FROM_TAGS = re.compile(
    r"setuptools[-_]scm|use_scm_version|hatch[-_]vcs|dynamic[-_]versioning|['\"]scm['\"]|flit[-_]scm|versioneer"
    r"|versioningit|git[-_]versioning|\bpbr\b"
)


def has_catalogues_to_compile(project: PythonProject) -> bool:
    """Returns whether a gettext catalogue has no compiled .mo file in the tree, or the change edits a catalogue."""
    before, after = project.before.snapshot.files, project.after.snapshot.files
    return any(
        f"{path.removesuffix('.po')}.mo" not in after or before.get(path) != entry
        for path, entry in after.items()
        if re.search(r"/LC_MESSAGES/[^/]+\.po$", path) and is_source(path)
    )


def install_script(project: PythonProject, built_until: datetime | None = None, pins: Pins | None = None) -> str:
    """Renders the dependencies' install script. Pins with no wheel are built with the tools of `built_until`."""
    return render(
        __package__,
        "install.sh.j2",
        python=project.python,
        stand_ins=fallback_pythons(project.python, allowed_pythons(project.before, project.after)),
        built_until=built_until,
        own_name=min(names_in([project.after.name or ""]), default=None),
        has_catalogues=has_catalogues_to_compile(project),
        pinned=sorted(names_in(pins.lines if pins else ())),
    )


def setup_script(project: PythonProject, tools: Pins) -> str:
    base = project.before
    folder = base.snapshot.folder
    others = [path for path in project.declared.local if Manifests(base.snapshot.inside(path)).is_package]
    has_extras = "extras_require" in base.snapshot.text("setup.py")
    unread_extras = has_extras and not any(base.setup_py.extras.get(name) for name in declarations.TEST_NAMES)
    return render(
        __package__,
        "setup.sh.j2",
        is_package=base.is_package,
        others=[posixpath.relpath(f"/{path}", f"/{folder}") for path in sorted(others)],
        declares_build="build-system" in base.pyproject or "setup.py" in base.snapshot.files,
        tools=tools,
        tool_names=sorted(names_in(tools.lines)),
        # Requirements that setup.py computes are known only once it runs.
        is_certain=base.setup_py.is_certain and not (unread_extras and not base.setup_py.extras),
        extras="[test,tests,testing]" if unread_extras else "",
        merged_at=project.after.snapshot.committed_at.isoformat(),
        has_catalogues=has_catalogues_to_compile(project),
        **version_from_tags(base),
    ).strip()


def version_from_tags(project: Manifests) -> dict[str, str | None]:
    if not _FROM_TAGS.search(project.packaging_text):
        return {"tag": None, "version": None}
    tag = project.snapshot.latest_tag() or ""
    number = re.search(r"\d+(\.\d+)+", tag)
    return {"tag": tag if number else "0.0.0", "version": number[0] if number else "0.0.0"}
