"""Chooses the Cargo features for a second run of the tests, after the run with the default features."""

import re
from collections.abc import Iterable, Mapping, Sequence

from ownbench.tasks.recipes.rust.manifests import CargoWorkspace, TomlTable, dependencies_of
from ownbench.tasks.repo.paths import owner_of

_FEATURE = re.compile(r'feature\s*=\s*"([^"]+)"')
# Features with these names remove functionality, or need another compiler or platform.
_NOT_FOR_TESTS = re.compile(r"(.*[-_])?(nightly|no[-_]?std|rustc|docs?(rs)?|bench(es)?|wasm|fuzz(ing)?)([-_].*)?")
_NEEDS_NIGHTLY = re.compile(r"#!\[cfg_attr\(([^\]]*?),\s*feature\(")
_REFUSED_TOGETHER = re.compile(r"#\[cfg\(\s*all\(([^\]]*)\)\s*\)\]\s*(?:\w+::)?compile_error!")


def more_features(crates: CargoWorkspace) -> list[str]:
    """Returns the non-default features that the code checks for and that can be combined, as `crate/feature`."""
    code: dict[str | None, str] = {}
    for path in crates.top.files_matching(r'feature *= *"'):
        if path.endswith(".rs"):
            owner = owner_of(path, crates.manifests)
            code[owner] = code.get(owner, "") + crates.top.text(path)
    return [
        f"{manifest['package']['name']}/{feature}"
        for folder, manifest in crates.manifests.items()
        if "package" in manifest
        for feature in _chosen(manifest, code.get(folder, ""))
    ]


def _chosen(manifest: TomlTable, code: str) -> list[str]:
    table = manifest.get("features", {})
    hidden = {entry.removeprefix("dep:") for entries in table.values() for entry in entries if entry.startswith("dep:")}
    implied = {name for name, spec in dependencies_of(manifest) if spec.get("optional")} - hidden
    targets = (target for kind in ("test", "bin") for target in manifest.get(kind, ()))
    wanted = {*_FEATURE.findall(code), *(name for target in targets for name in target.get("required-features", ()))}
    for_nightly = set(_FEATURE.findall(" ".join(_NEEDS_NIGHTLY.findall(code))))
    clashes = [set(_FEATURE.findall(rule)) for rule in _REFUSED_TOGETHER.findall(code) if "not(" not in rule]
    chosen: list[str] = []
    default = _turned_on(table, ["default"])
    for feature in sorted(wanted & (table.keys() | implied) - default):
        before, after = (_turned_on(table, ["default", *names]) for names in (chosen, [*chosen, feature]))
        is_unfit = any(name in for_nightly or _NOT_FOR_TESTS.fullmatch(name) for name in after - before)
        if not is_unfit and not any(clash <= after and not clash <= before for clash in clashes):
            chosen.append(feature)
    return chosen


def _turned_on(table: Mapping[str, Sequence[str]], features: Iterable[str]) -> set[str]:
    found, waiting = set(), list(features)
    while waiting:
        if (feature := waiting.pop()) not in found:
            found.add(feature)
            waiting += table.get(feature, ())
    return found
