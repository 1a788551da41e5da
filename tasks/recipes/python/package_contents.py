"""Finds which files a Python project publishes, and whether building it does more than copy files."""

import re
from collections.abc import Iterator

from ownbench.tasks.recipes.python.manifests import Manifests

_BUILD_STEP = re.compile(
    r"ext[-_]modules|cmdclass|cffi_modules|backend-path|\.hooks\.(?!vcs)|\[tool\.poetry\.build\]|(?m:^build *=)"
    r"|maturin|mesonpy|scikit[-_]build|setuptools[-_]rust|(?i:cython)|mypyc"
)


def has_build_steps(project: Manifests) -> bool:
    """Returns whether installing the project compiles or generates files."""
    return _BUILD_STEP.search(project.packaging_text) is not None or "pdm_build.py" in project.snapshot.files


def published_paths(project: Manifests) -> set[str]:
    """Returns the top-level files and folders that the project publishes. Empty if it uses automatic discovery."""
    tops = {path.partition("/")[0] for path in project.snapshot.files if path.endswith(".py")}
    named = {re.split(r"[./*]", entry.strip().lstrip("./"))[0] for entry in _listed(project)}
    backend = project.table("build-system").get("build-backend", "setuptools")
    if not named and not backend.startswith("setuptools"):
        named = {re.sub(r"[-.]", "_", project.name or "").lower()}
    found = {top for top in tops if top.removesuffix(".py") in named or top == "src"}
    return found if project.is_package else set()


def _listed(project: Manifests) -> Iterator[str]:
    setuptools = project.table("tool", "setuptools")
    packages = setuptools.get("packages", [])
    in_cfg = project.setup_cfg.get("options", "packages", fallback="")
    is_searched = "find_" in project.snapshot.text("setup.py") or "find" in in_cfg
    if is_searched or (isinstance(packages, dict) and "include" not in packages["find"]):
        return
    yield from packages["find"]["include"] if isinstance(packages, dict) else packages
    yield from (*setuptools.get("py-modules", []), *setuptools.get("package-dir", {}).values())
    yield from re.findall(r"[\w.]+", f"{in_cfg} {project.setup_cfg.get('options', 'py_modules', fallback='')}")
    yield from (*project.setup_py.lines("packages"), *project.setup_py.lines("py_modules"))
    yield from (entry.get("from") or entry["include"] for entry in project.table("tool", "poetry").get("packages", []))
    for hatch in (("build",), ("build", "targets", "wheel")):
        table = project.table("tool", "hatch", *hatch)
        yield from (*table.get("packages", []), *table.get("include", []), *table.get("only-include", []))
    yield from filter(None, [project.table("tool", "flit", "module").get("name")])
