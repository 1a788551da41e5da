"""Makes Cargo projects with no code, so that dependencies can be fetched and built without the repository."""

import tomllib
from collections.abc import Iterable, Sequence

from ownbench.tasks.recipes.manifests import join_path
from ownbench.tasks.recipes.rust.manifests import DEPENDENCY_TABLES, LOCK, MANIFEST, CargoWorkspace, TomlTable
from ownbench.tasks.registries.installer_configs import toml_text

CONFIG = ".cargo/config.toml"
CRATES_IO = "registry+https://github.com/rust-lang/crates.io-index"
# No real crate has these paths, so Cargo never mistakes what it built from them for the project's own code.
STUB, BUILD_STUB = "ownbench_stub.rs", "ownbench_build_stub.rs"
_MANIFEST_KEYS = ("cargo-features", "features", "target", "patch", "replace", "profile", *DEPENDENCY_TABLES)
_PACKAGE_KEYS = ("name", "version", "edition", "resolver", "workspace")


def skeleton_of(crates: CargoWorkspace) -> dict[str, str]:
    """Returns the files of an empty copy of the workspace, for which Cargo builds the same dependencies."""
    files = {}
    for folder, manifest in crates.manifests.items():
        files[join_path(folder, MANIFEST)] = toml_text(_emptied(manifest))
        files[join_path(folder, STUB)] = ""
        files[join_path(folder, BUILD_STUB)] = "fn main() {}\n"
    flags = {"build": _only(crates.config.get("build", {}), ["rustflags"])}
    files[join_path(crates.root, CONFIG)] = toml_text(_only(crates.config, ("registries", "target", "patch")) | flags)
    return files


def locked_packages(lock: str) -> list[TomlTable]:
    """Returns the packages in a Cargo.lock that come from outside the repository."""
    return [package for package in tomllib.loads(lock).get("package", ()) if "source" in package]


def added_dependencies_crate(lock: str, known: Sequence[TomlTable]) -> dict[str, str]:
    """Returns the files of an empty crate that depends on the newly locked packages, and reveals nothing else."""
    packages, have = locked_packages(lock), set(map(_identity, known))
    wanted = [package for package in packages if _identity(package) not in have]
    if not wanted:
        return {}
    manifest = {
        "workspace": {},
        "package": {"name": "ownbench-added", "version": "0.0.0", "edition": "2021"},
        "lib": {"path": STUB},
        "dependencies": {f"added{number}": _exactly(package) for number, package in enumerate(wanted)},
    }
    kept = _only(tomllib.loads(lock), ["version"]) | {"package": packages}
    return {MANIFEST: toml_text(manifest), LOCK: toml_text(kept), STUB: ""}


def _emptied(manifest: TomlTable) -> TomlTable:
    emptied = _only(manifest, _MANIFEST_KEYS)
    if "workspace" in manifest:
        workspace = manifest["workspace"]
        emptied["workspace"] = _only(workspace, ("members", "exclude", "resolver", "dependencies"))
        emptied["workspace"]["package"] = _only(workspace.get("package", {}), _PACKAGE_KEYS)
    if "package" in manifest:
        emptied["package"] = _only(manifest["package"], _PACKAGE_KEYS) | {"build": BUILD_STUB}
        emptied["lib"] = _only(manifest.get("lib", {}), ("proc-macro", "proc_macro")) | {"path": STUB}
    return emptied


def _identity(package: TomlTable) -> tuple[str, str, str]:
    return package["name"], package["version"], package["source"]


def _exactly(package: TomlTable) -> TomlTable:
    spec = {"package": package["name"], "version": f"={package['version'].partition('+')[0]}"}
    source = package["source"]
    if source.startswith("git+"):
        url, _, query = source.removeprefix("git+").partition("#")[0].partition("?")
        spec |= {"git": url} | dict([query.split("=", 1)] if query else [])
    elif source != CRATES_IO:
        spec["registry-index"] = source.removeprefix("registry+")
    return spec | {"default-features": False}


def _only(table: TomlTable, keys: Iterable[str]) -> TomlTable:
    return {key: table[key] for key in keys if key in table}
