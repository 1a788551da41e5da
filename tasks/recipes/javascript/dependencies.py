"""Collects the files that npm, pnpm or Yarn installs from, trimmed so that similar tasks can share one install."""

import json
import re
from typing import Any

import yaml

from ownbench.tasks.recipes.javascript.installers import Installer
from ownbench.tasks.recipes.javascript.locks import without_credentials, without_registries
from ownbench.tasks.recipes.javascript.manifests import (
    DEPENDENCY_KINDS,
    MANIFEST,
    PNPM_WORKSPACE,
    JsProject,
    PackageJson,
)

_FIELDS = (
    "name", "private", "workspaces", *DEPENDENCY_KINDS, "peerDependencies", "peerDependenciesMeta", "dependenciesMeta",
    "overrides", "resolutions", "pnpm", "installConfig", "bin",
)  # fmt: skip
# The options that affect the contents of node_modules. Registries, credentials and cache folders are the user's.
_NPM_OPTION = re.compile(
    r"(legacy-peer-deps|force|install-(links|strategy)|ignore-scripts|node-linker|(shamefully-)?hoist(-[\w-]+)?"
    r"|public-hoist-pattern|[\w-]*peer[\w-]*|(link|prefer|inject)-workspace-packages|dedupe-[\w-]+"
    r"|exclude-links-from-lockfile)(\[\])?\s*="
)
_YARN_OPTION = re.compile(r"packageExtensions|compressionLevel|catalogs?|enable(Scripts|TransparentWorkspaces)|nm.+")
_PNPM_USER_OPTION = re.compile(r"(?i).*(registr|auth|proxy|token|dir$|nodeVersion).*")


def files_to_install_from(project: JsProject, installer: Installer) -> dict[str, str]:
    """Returns the text of each manifest, lock file, installer setting and patch, by its path in the project."""
    snapshot = project.snapshot
    files = {package.path(MANIFEST): _manifest(project, package, installer) for package in project.packages}
    files[".npmrc"] = "".join(f"{line}\n" for line in snapshot.text(".npmrc").splitlines() if _NPM_OPTION.match(line))
    if installer.kind == "pnpm":
        kept = {
            key: value for key, value in project.yaml(PNPM_WORKSPACE).items() if not _PNPM_USER_OPTION.match(str(key))
        }
        files[PNPM_WORKSPACE] = yaml.safe_dump(kept, sort_keys=False) if kept else ""
        files[".pnpmfile.cjs"] = snapshot.text(".pnpmfile.cjs")
    if installer.kind == "berry":
        kept = {key: value for key, value in project.yaml(".yarnrc.yml").items() if _YARN_OPTION.fullmatch(str(key))}
        files[".yarnrc.yml"] = yaml.safe_dump(kept | {"nodeLinker": "node-modules"}, sort_keys=False)
    if installer.lock_name in snapshot.files:
        if installer.kind == "npm":
            project.json(installer.lock_name)  # raises if the lock file is malformed
        files[installer.lock_name] = without_registries(installer.kind, snapshot.text(installer.lock_name))
    named = "".join(files.values())
    patches = (path for path in snapshot.files if path.endswith((".patch", ".diff")) and path in named)
    return {path: text for path, text in files.items() if text} | {path: snapshot.text(path) for path in patches}


def _manifest(project: JsProject, package: PackageJson, installer: Installer) -> str:
    # Workspace members depend on each other by version.
    kept = (*_FIELDS, "version") if project.members else _FIELDS
    fields = {key: package.fields[key] for key in kept if key in package.fields}
    if installer.lock_name not in project.snapshot.files:
        fields |= _in_npm_syntax(project, package)
    return without_credentials(json.dumps(fields, indent=2)) + "\n"


def _in_npm_syntax(project: JsProject, package: PackageJson) -> dict[str, Any]:
    """Rewrites `workspace:` and `catalog:` ranges for npm, which installs any project that has no lock file."""
    settings = project.yaml(PNPM_WORKSPACE) | project.yaml(".yarnrc.yml")
    catalogs = {"": settings.get("catalog"), "default": settings.get("catalog"), **(settings.get("catalogs") or {})}

    def npm_range(name: str, wanted: str) -> str:
        protocol, _, rest = wanted.partition(":")
        if protocol == "catalog":
            return str((catalogs.get(rest) or {}).get(name, wanted))
        return "*" if protocol == "workspace" else wanted

    kinds = (kind for kind in (*DEPENDENCY_KINDS, "peerDependencies") if kind in package.fields)
    fields: dict[str, Any] = {kind: {n: npm_range(n, w) for n, w in package.table(kind).items()} for kind in kinds}
    if package is project.root and project.members:
        fields["workspaces"] = [member.folder for member in project.members]
    return fields
