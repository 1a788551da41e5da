"""Finds which packages a Python project's code imports."""

import os
import re
from dataclasses import dataclass

from git import GitCommandError

from ownbench.tasks.repo.paths import is_source, is_test
from ownbench.tasks.repo.snapshot import Snapshot

_IMPORT = r"^[[:space:]]*(import +[[:alnum:]_]+|from +[[:alpha:]_][[:alnum:]_.]* +import)|importorskip\(.[[:alnum:]_]+"
_MODULE_OF = {
    "attrs": "attr", "beautifulsoup4": "bs4", "djangorestframework": "rest_framework", "pillow": "pil",
    "scikit-learn": "sklearn", "pyopenssl": "openssl", "protobuf": "google", "setuptools": "pkg_resources",
}  # fmt: skip


@dataclass(frozen=True)
class Imports:
    """The top-level modules that a project's tests and source import, in lower case and without its own modules."""

    by_tests: frozenset[str]
    by_source: frozenset[str]

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Imports":
        try:
            found = snapshot.repository.run("grep", "-ozIE", _IMPORT, snapshot.commit, "--", f"{snapshot.prefix}*.py")
        except GitCommandError as error:
            if error.status != 1:  # no match
                raise
            found = b""
        own = {match[1] for path in snapshot.files if (match := re.match(r"(?:src/|tests?/)?(\w+)(/.*)?\.py$", path))}
        by_tests, by_source = set(), set()
        for path, module in re.findall(r"[^:]*:(.*)\0\s*\w+\W+(\w+).*\n", os.fsdecode(found)):
            path = path.removeprefix(snapshot.prefix)
            if module not in own and is_test(path):
                by_tests.add(module.lower())
            elif module not in own and is_source(path):
                by_source.add(module.lower())
        return cls(frozenset(by_tests), frozenset(by_source))


def is_imported(package: str, modules: frozenset[str]) -> bool:
    """Returns whether a package is among the modules, allowing for the usual differences between their names."""
    module = package.replace("-", "_")
    return not modules.isdisjoint(
        {module, re.sub(r"^(python_|py_?)|(_python|_py)$", "", module), _MODULE_OF.get(package)}
    )
