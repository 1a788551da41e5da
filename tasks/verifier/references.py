"""Finds the files that a file imports, and those that it names by their path.

Mining uses it to tell tests from source, and the grader to do the same for an agent's new files. No parser is
installed in a sandbox, so it uses regular expressions.
"""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from typing import Callable, Iterable, Iterator

SCRIPT_SUFFIXES = (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts")
_PYTHON_IMPORT = re.compile(r"(?m)(?:^|;)[ \t]*(?:from[ \t]+(\.*)([\w.]*)[ \t]+)?import[ \t]+(\([^)]*\)|[^#;\n]*)")
_PYTHON_STRING = re.compile(r"""["'](\.*\w+(?:\.\w+)*)[:"']""")
_LINE_THAT_MAY_NAME_A_MODULE = re.compile(r"""(?m)^.{0,200}?(?:["']\w*\.\w|import_module|__import__).*""")
_SCRIPT_IMPORT = re.compile(r"""\b(?:from|require|import|mock|resolve)\s*\(?\s*["']([^"'\n]+)["']""")
_GO_IMPORT = re.compile(r'(?m)^(?:import)?[ \t]*\(?(?:[\w.]+ )?"([\w./~-]+)"')
_RUST_MODULE = re.compile(r"(#\[cfg\((?:all\()?test\b[^\]]*\]\s*)?(?:pub(?:\(\w+\))? )?\bmod (\w+);")
_RUST_TESTS = re.compile(r"#\[cfg\(test\)\]\s*(?:pub )?mod \w+\s*\{")
_LITERAL = r"""(?:"[^"\s]{1,200}"|'[^'\s]{1,200}'|`[^`\s]{1,200}`)"""
# As in `folder / "data" / "a.csv"` or `join(folder, "data", "a.csv")`.
_JOINED_LITERALS = re.compile(rf"{_LITERAL}(?:(?:\s*[/,+]\s*|\)\.join\w*\(){_LITERAL})*|(?<=//go:embed ).*")
_BUILDS_A_PATH = re.compile(r"""(?i)path|dir|folder|root|join|glob|walk|open|embed|/\s*["']|["']\s*/""")
_PLACEHOLDER = re.compile(r"[*{}$%]")
MAX_LINE_CHARACTERS = 1000


def without_inline_tests(path: str, text: str) -> str:
    """Cuts a Rust file off at its module of tests, which by custom comes last. Other files are unchanged."""
    return _RUST_TESTS.split(text, maxsplit=1)[0] if path.endswith(".rs") else text


def folders_above(path: str) -> Iterator[str]:
    """Yields the folders that hold a path, innermost first. The last is the root, which is the empty string."""
    while path:
        path = posixpath.dirname(path)
        yield path


class References:
    """Resolves imports and paths among the files of one tree."""

    def __init__(self, paths: Iterable[str], read: Callable[[str], str]) -> None:
        self.paths, self._read = set(paths), read
        self._inside: dict[str, list[str]] = defaultdict(list)
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for path in self.paths:
            for folder in folders_above(path):
                self._inside[folder].append(path)
        for path in (*self.paths, *filter(None, self._inside)):
            self._by_name[posixpath.basename(path)].append(path)
        manifests = ((path, posixpath.dirname(path)) for path in self._by_name["Cargo.toml"])
        self._crates = {posixpath.basename(folder).replace("-", "_"): folder for _, folder in manifests if folder}
        modules = ((re.search(r"(?m)^module\s+\"?([^\s\"]+)", read(path)), path) for path in self._by_name["go.mod"])
        self._go_modules = {found[1]: posixpath.dirname(path) for found, path in modules if found}

    def inside(self, folder: str) -> list[str]:
        """Returns the files at any depth below a folder."""
        return self._inside.get(folder, [])

    def imported_by(self, path: str, text: str) -> set[str]:
        """Returns the files that this code imports, except Rust modules that are compiled only for tests."""
        if path.endswith(".py"):
            found = self._python_imports(path, text)
        elif path.endswith((*SCRIPT_SUFFIXES, ".vue", ".svelte")):
            found = self._script_imports(path, text)
        elif path.endswith(".go"):
            found = self._go_imports(text)
        else:
            found = self._rust_imports(path, text) if path.endswith(".rs") else iter(())
        return self.paths.intersection(found) - {path}

    def named_by(self, path: str, text: str) -> set[str]:
        """Returns the files and folders whose paths appear in the text's string literals."""
        named: set[str] = set()
        for line in text.splitlines():
            for literals in _JOINED_LITERALS.findall(line) if len(line) <= MAX_LINE_CHARACTERS else ():
                is_a_path = "/" in literals or _BUILDS_A_PATH.search(line) is not None
                parts = re.split(r"""(?:["'`\s,+/]|\)\.join\w*\()+""", literals)
                found = self._named(path, [part for part in parts if part.strip(".")], is_a_path)
                # A route such as `/api/fixtures` does not name the folder `fixtures`.
                named.update(
                    it for it in found if it in self.paths or not re.search(rf"/\w+/{re.escape(it)}\b", literals)
                )
        return named

    def _named(self, path: str, parts: list[str], is_a_path: bool) -> Iterator[str]:
        """Takes the longest run of parts that ends a path in the tree, so that `data/a.csv` does not name `data`."""
        end = len(parts)
        while end:
            last, matches, start = parts[end - 1], self._by_name.get(parts[end - 1], []), end - 1
            while start and (
                longer := [it for it in matches if f"/{it}".endswith("/".join(["", *parts[start - 1 : end]]))]
            ):
                matches, start = longer, start - 1
            yield from (match for match in matches if is_a_path or ("." in last and match in self.paths))
            folder, suffix = posixpath.dirname(path), posixpath.splitext(last)[1]
            if folder and _PLACEHOLDER.search(last) and suffix[1:].isalnum():
                yield from (other for other in self.inside(folder) if other.endswith(suffix))
            end = start

    def _roots(self, path: str) -> list[str]:
        """Returns the folders from which a file's absolute imports may start, each with a final slash."""
        roots = (posixpath.join(folder, inner) for folder in folders_above(path) for inner in ("", "src/", "lib/"))
        return [root for root in roots if root.rstrip("/") in self._inside]

    def _python_imports(self, path: str, text: str) -> Iterator[str]:
        modules: set[tuple[int, str]] = set()
        for dots, module, names in _PYTHON_IMPORT.findall(text.replace("\\\n", " ")):
            imported = re.findall(r"(?:^|[,(])\s*([\w.]+|\*)", re.sub(r"#.*", "", names))
            modules.update((len(dots), f"{module}.{name}") for name in imported)
        for line in _LINE_THAT_MAY_NAME_A_MODULE.findall(text):
            # A setting such as Django's TEST_RUNNER names a module that only the tests load.
            if "test" not in re.sub(_LITERAL, "", line).lower():
                named = (module for module in _PYTHON_STRING.findall(line) if "." in module or "import" in line)
                modules.update((int(module.startswith(".")), module) for module in named)
        roots = [root for root in self._roots(path) if not root or f"{root}__init__.py" not in self.paths]
        above = [posixpath.join(folder, "") for folder in folders_above(path)]
        for level, module in modules:
            for stem in above[level - 1 : level] if level else roots:
                for part in filter(None, module.split(".")):
                    yield from (f"{stem}{part}.py", f"{stem}{part}/__init__.py")
                    stem += f"{part}/"

    def _script_imports(self, path: str, text: str) -> Iterator[str]:
        for target in _SCRIPT_IMPORT.findall(text):
            alias = re.match(r"[@~#]/|#|(?=(src|lib)/)", target)
            roots = [posixpath.dirname(path)] if target.startswith(".") else self._roots(path) if alias else []
            for root in roots:
                whole = posixpath.normpath(posixpath.join(root, target[alias.end() :] if alias else target))
                stems = (re.sub(r"\.[cm]?jsx?$", "", whole), posixpath.normpath(f"{whole}/index"))
                yield from (whole, *(stem + suffix for stem in stems for suffix in (*SCRIPT_SUFFIXES, ".json")))

    def _go_imports(self, text: str) -> Iterator[str]:
        for target in _GO_IMPORT.findall(text):
            for module, top in self._go_modules.items():
                if f"{target}/".startswith(f"{module}/"):
                    folder = f"{top}{target[len(module) :]}".strip("/")
                    own = (path for path in self.inside(folder) if posixpath.dirname(path) == folder)
                    yield from (path for path in own if path.endswith(".go") and not path.endswith("_test.go"))

    def _rust_imports(self, path: str, text: str) -> Iterator[str]:
        for is_for_tests, name in _RUST_MODULE.findall(text):
            for folder in () if is_for_tests else (posixpath.dirname(path), path[: -len(".rs")]):
                yield from (posixpath.join(folder, f"{name}.rs"), posixpath.join(folder, name, "mod.rs"))
        for name in self._crates.keys() & set(re.findall(r"(?<![\w:])(\w+)::", text)):
            yield f"{self._crates[name]}/src/lib.rs"
