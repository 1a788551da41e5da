"""The files that an installer needs, without those parts that would keep two tasks from sharing its work."""

import json
import re
from typing import Any

import yaml

from ownbench.tasks.recipes.javascript.installers import Installer
from ownbench.tasks.recipes.javascript.locks import without_credentials, without_registries
from ownbench.tasks.recipes.javascript.manifests import DEPENDENCY_KINDS, MANIFEST, PNPM_WORKSPACE, Package, Project

_FIELDS = (
    "name", "private", "workspaces", *DEPENDENCY_KINDS, "peerDependencies", "peerDependenciesMeta", "dependenciesMeta",
    "overrides", "resolutions", "pnpm", "installConfig", "bin",
)  # fmt: skip
# What shapes node_modules. Registries, credentials and the places of caches are the user's to set.
_NPM_OPTION = re.compile(
    r"(legacy-peer-deps|force|install-(links|strategy)|ignore-scripts|node-linker|(shamefully-)?hoist(-[\w-]+)?"
    r"|public-hoist-pattern|[\w-]*peer[\w-]*|(link|prefer|inject)-workspace-packages|dedupe-[\w-]+"
    r"|exclude-links-from-lockfile)(\[\])?\s*="
)
_YARN_OPTION = re.compile(r"packageExtensions|compressionLevel|catalogs?|enable(Scripts|TransparentWorkspaces)|nm.+")
_NOT_OF_PNPM = re.compile(r"(?i).*(registr|auth|proxy|token|dir$|nodeVersion).*")


def files_to_install_from(project: Project, installer: Installer) -> dict[str, str]:
    """By their paths in the project."""
    snapshot = project.snapshot
    files = {package.path(MANIFEST): _manifest(project, package, installer) for package in project.packages}
    files[".npmrc"] = "".join(f"{line}\n" for line in snapshot.text(".npmrc").splitlines() if _NPM_OPTION.match(line))
    if installer.kind == "pnpm":
        kept = {key: value for key, value in project.yaml(PNPM_WORKSPACE).items() if not _NOT_OF_PNPM.match(str(key))}
        files[PNPM_WORKSPACE] = yaml.safe_dump(kept, sort_keys=False) if kept else ""
        files[".pnpmfile.cjs"] = snapshot.text(".pnpmfile.cjs")
    if installer.kind == "berry":
        kept = {key: value for key, value in project.yaml(".yarnrc.yml").items() if _YARN_OPTION.fullmatch(str(key))}
        files[".yarnrc.yml"] = yaml.safe_dump(kept | {"nodeLinker": "node-modules"}, sort_keys=False)
    if installer.lock_name in snapshot.files:
        if installer.kind == "npm":
            project.json(installer.lock_name)
        files[installer.lock_name] = without_registries(installer.kind, snapshot.text(installer.lock_name))
    named = "".join(files.values())
    patches = (path for path in snapshot.files if path.endswith((".patch", ".diff")) and path in named)
    return {path: text for path, text in files.items() if text} | {path: snapshot.text(path) for path in patches}


def _manifest(project: Project, package: Package, installer: Installer) -> str:
    # Members ask for each other by version.
    kept = (*_FIELDS, "version") if project.members else _FIELDS
    fields = {key: package.fields[key] for key in kept if key in package.fields}
    if installer.lock_name not in project.snapshot.files:
        fields |= _as_npm_spells_them(project, package)
    return without_credentials(json.dumps(fields, indent=2)) + "\n"


def _as_npm_spells_them(project: Project, package: Package) -> dict[str, Any]:
    """A project with no lock file goes to npm, which lacks the others' ways to name members and shared ranges."""
    settings = project.yaml(PNPM_WORKSPACE) | project.yaml(".yarnrc.yml")
    catalogs = {"": settings.get("catalog"), "default": settings.get("catalog"), **(settings.get("catalogs") or {})}

    def spelt(name: str, wanted: str) -> str:
        protocol, _, rest = wanted.partition(":")
        if protocol == "catalog":
            return str((catalogs.get(rest) or {}).get(name, wanted))
        return "*" if protocol == "workspace" else wanted

    kinds = (kind for kind in (*DEPENDENCY_KINDS, "peerDependencies") if kind in package.fields)
    fields: dict[str, Any] = {kind: {n: spelt(n, w) for n, w in package.table(kind).items()} for kind in kinds}
    if package is project.root and project.members:
        fields["workspaces"] = [member.folder for member in project.members]
    return fields
