"""Classifies files as tests or source by what imports or names them. A file's path is only the first guess."""

import posixpath
import re
from collections.abc import Collection, Sequence
from functools import cache, cached_property

from ownbench.schemas.changes import Roles
from ownbench.schemas.settings import ProjectSettings
from ownbench.tasks.recipes.languages import language_of
from ownbench.tasks.repo.paths import (
    holds_tests,
    is_source_of,
    language_of_file,
    owner_of,
    pattern_of_globs,
    pattern_of_tests,
    within,
)
from ownbench.tasks.repo.snapshot import Snapshot
from ownbench.tasks.verifier.references import References, folders_above, without_inline_tests
from ownbench.tasks.verifier.runner_settings import RUNNER_FILE, settings_in

_USES_A_TEST_FRAMEWORK = re.compile(
    r"(?m)^(import|from) (pytest|hypothesis|django\.test|unittest(?!\.mock| import mock))\b|^class .*\(factory\."
    r"""|\btesting\.(T|TB|B)\b|(from|require\()\s*["'](node:test|vitest|chai|sinon|@jest/globals|@testing-library/)"""
)
_NAMED_FOR_TESTS = re.compile(
    r"(?i)(\w+[_.-])?(test(s|ing)?[_.-]?(utils?|helpers?|kit|lib|support|tools?|setup|fixtures?)|testing|setup_?tests)"
    r"|fixtures"
)
_FOLDER_OF_SUPPORT = re.compile(r"(?i)(^|/)_*(fixture|examples?|samples?|golden|mocks?|fakes?|stubs?)_*$")
# Products have folders of these names too, so they count only at the top.
_TOP_FOLDER_OF_SUPPORT = re.compile(r"(?i)_*(factories|helpers?|support|e2e)_*")
# Go names a package of helpers as in `httptest`, and nothing outside a module can use its `internal` ones.
_GO_PACKAGE_FOR_TESTS = re.compile(r"(^|/)(internal/.*|(?!(la|con|back|load|speed)test$)[a-z]+test)$")
_SETS_UP_A_RUNNER = re.compile(r"(?i)(setup|teardown|register|preload|environment|polyfill|hooks)[^/]*\.[cm]?[jt]sx?$")
_TITLE_OF_A_TEST = re.compile(r"""(?:def test|class Test|func Test|(?:it|test|describe)\(["'`])[\w -]*""")
_DEFINES_BEHAVIOUR = re.compile(r"\b(def|class|func|fn|function|lambda|struct|enum|type|interface)\b|=>")
_FOLDER_OF_TEST_DATA = re.compile(r"(?i)(^|/)_*(fixtures?|examples?|samples?|golden|expected|snapshots?|cassettes)_*/")
_NOT_THE_PRODUCT = re.compile(r"^(scripts?|tools?|ci|hack)/|^(manage|run_?tests?|tasks)\.py$|\.(config|stories)\.\w+$")
_BUILD_FILE = re.compile(
    r"(^|/)(pyproject\.toml|setup\.(py|cfg)|MANIFEST\.in|requirements[^/]*\.txt|package\.json|[jt]sconfig[^/]*\.json"
    r"|\.(babel|swc|npm)rc[^/]*|go\.(mod|sum|work)|Cargo\.toml|Gemfile|pom\.xml|CMakeLists\.txt|meson\.build|Makefile"
    r"|[^/]*[.-]lock(\.json|\.yaml)?|pnpm-workspace\.yaml|\.gitignore)$"
)
# Tools and frameworks find these by convention, so the product need not name them.
_LOADED_BY_CONVENTION = re.compile(
    r"\.(po|proto|prisma|sh|h|hpp|cc|py[xi]|pxd)$|(^|/)(templates?|views|migrations?|migrate|static|public|locales?)/"
)
_DOCUMENT = re.compile(r"\.(md|rst|adoc)$")
_RUNS_DOCUMENTS = r"doctest-(glob|rst)|DocFileSuite|doctest\.testfile|[Ss]ybil"
_VENDORED = re.compile(r"(^|/)(node_modules|vendor|third_party)/")


def roles_of(base: Snapshot, merged: Snapshot, projects: Sequence[ProjectSettings], changed: Collection[str]) -> Roles:
    """Decides which files belong with the hidden tests, which are source, and which are incidental, such as docs."""
    tree = _Tree(base, merged, projects, changed)
    source_files = tree.named_like_tests & tree.product | tree.matching(pattern_of_globs(projects, "source_paths"))
    support = tree.needed_by_tests - tree.product - tree.named_like_tests - source_files
    tests = tree.named_like_tests - source_files
    if not any(is_source_of(tree.folders, path) for path in set(changed) - tests - support):
        # No other source changes, so the changed helpers are the subject of the change.
        support -= {path for path in changed if is_source_of(tree.folders, path)}
    reference = set(changed) - tests - support
    return Roles(
        hidden_paths=frozenset(changed) - reference,
        test_files=tuple(sorted(_with_whole_folders(support, tree.references))),
        source_files=tuple(sorted(source_files)),
        incidental_paths=tuple(sorted(filter(tree.is_incidental, reference - source_files))),
    )


def _with_whole_folders(paths: set[str], references: References) -> set[str]:
    """Replaces files by their folder if they are all that it holds, to also cover files that an agent adds there."""
    folders = {folder for path in paths for folder in folders_above(path) if folder}
    whole = {folder for folder in folders if paths.issuperset(references.inside(folder))}
    return {next((f"{it}/" for it in reversed([*folders_above(path)]) if it in whole), path) for path in paths}


class _Tree:
    """Analyses the files from before and after a change together, since a solution may use any of them."""

    def __init__(
        self, base: Snapshot, merged: Snapshot, projects: Sequence[ProjectSettings], changed: Collection[str]
    ) -> None:
        self._merged, self._projects = merged, {project.path: project for project in projects}
        self.folders, self._base_files = list(self._projects), base.files.keys()
        self.references = References({*base.files, *merged.files, *changed}, merged.text)
        self._code = {path for path in self.references.paths if _is_code(path) and not _VENDORED.search(path)}
        self._texts = merged.texts(self._code)
        self._old_texts = base.texts(path for path in self._code if base.files.get(path) != merged.files.get(path))
        self._helper_group = cache(self._find_helper_group)
        self.named_like_tests = self.matching(f"{pattern_of_tests(projects)}|{RUNNER_FILE}")
        self._always_tests = self.matching(f"{pattern_of_globs(projects, 'test_paths')}|{RUNNER_FILE}")

    def matching(self, pattern: str) -> set[str]:
        return set(filter(re.compile(pattern).search, self.references.paths))

    @cached_property
    def needed_by_tests(self) -> set[str]:
        """Returns the data and helper files that tests import or name, except those that the product ships."""
        readers = list(self._test_texts.items())
        settings = (settings_in(path, self._merged.text(path)) for path in self.matching(r"(^|/)package\.json$"))
        how_tests_run = " ".join([*settings, *map(self._merged.text, self.matching(RUNNER_FILE)), self._test_scripts])
        needed = {it for it in self._code if _SETS_UP_A_RUNNER.search(it) and posixpath.basename(it) in how_tests_run}
        for reader, text in readers:  # the loop appends to this list
            for used in self.references.imported_by(reader, text) | self.references.named_by(reader, text):
                for path in self._support_in(used) - needed:
                    needed.add(path)
                    readers += [(path, self._texts[path])] if path in self._texts else []
        if any(not _DOCUMENT.search(path) for path in self._merged.files_matching(_RUNS_DOCUMENTS)):
            needed.update(path for path in self._merged.files_matching("^ *>>> ") if not _is_code(path))
        return needed

    @cached_property
    def _test_texts(self) -> dict[str, str]:
        """Returns the text of each file that is named like a test, and of the inline tests in other Rust files."""
        return {
            path: text if path in self.named_like_tests else text[len(without_inline_tests(path, text)) :]
            for path, text in self._texts.items()
            if path in self.named_like_tests or path.endswith(".rs")
        }

    @cached_property
    def _paths_in_tests(self) -> str:
        return _with_paths_joined("\n".join(self._test_texts.values()))

    @cached_property
    def _test_scripts(self) -> str:
        manifests = (self._merged.text(posixpath.normpath(f"{folder}/package.json")) for folder in self.folders)
        return " ".join(re.findall(r'"(?:pre)?test[\w:-]*":\s*"[^"]*', " ".join(manifests)))

    @cached_property
    def product(self) -> set[str]:
        """Returns the product's code files, and every file that they import or name."""
        others = self._code - self.named_like_tests - self.needed_by_tests
        readers = [path for path in others if self._is_products_code(path) or _BUILD_FILE.search(path)]
        product = set(readers)
        for reader in readers:  # the loop appends to this list
            for path in self._used_by_product(reader) - product:
                product.add(path)
                readers += [path] if path in self._code else []
        return product

    def is_incidental(self, path: str) -> bool:
        """Tells whether nothing shows a file to be part of the product, as with docs and examples."""
        if path in self.product or _BUILD_FILE.search(path):
            return False
        is_own = _is_code(path) or _LOADED_BY_CONVENTION.search(path) or self._has_code(path)
        return not (is_own and is_source_of(self.folders, path)) or ".config." in path

    def _is_products_code(self, path: str) -> bool:
        return (
            is_source_of(self.folders, path)
            and not _NOT_THE_PRODUCT.search(self._in_project(path))
            and not _USES_A_TEST_FRAMEWORK.search(without_inline_tests(path, self._texts.get(path, "")))
        )

    def _used_by_product(self, reader: str) -> set[str]:
        text = "\n".join(without_inline_tests(reader, it.get(reader, "")) for it in (self._texts, self._old_texts))
        imported = set() if _BUILD_FILE.search(reader) else self.references.imported_by(reader, text)
        used = {path for path in imported if not (path in self.named_like_tests and self._is_surely_a_test(path))}
        for named in self.references.named_by(reader, text):
            # A product's strings mention tests for many reasons, so of those only a data file's full path counts.
            is_test_data = named in self.named_like_tests and named not in self._always_tests and not _is_code(named)
            used |= {named} if is_test_data and _ending(named) in _with_paths_joined(text) else set()
            found = {named, *self.references.inside(named)} & self.references.paths - self.named_like_tests
            used |= {path for path in found if named == path or self._comes_with_folder(path, named)}
        # A folder of which the product uses a part is the product's.
        groups = {self._helper_group(path) for path in used - self.named_like_tests if _is_code(path)}
        return used.union(*(set(self.references.inside(group)) - self.named_like_tests for group in groups if group))

    def _comes_with_folder(self, path: str, folder: str) -> bool:
        """Tells whether a file belongs to the product because the product names a folder that contains it."""
        if _is_code(path):
            return folder == self._helper_group(path)
        # A test that names the file itself is stronger evidence than product code that names only its folder.
        return not (path in self.needed_by_tests and _ending(path) in self._paths_in_tests and not self._has_code(path))

    def _is_surely_a_test(self, path: str) -> bool:
        text = self._texts.get(path, "")
        is_in_a_test_folder = re.search(r"(^|/)_*tests?_*/", path)
        return path in self._always_tests or bool(
            holds_tests(text) and (is_in_a_test_folder or _USES_A_TEST_FRAMEWORK.search(text))
        )

    def _support_in(self, used: str) -> set[str]:
        """Returns the files that may exist only for tests, out of a file or a folder that tests use."""
        files = set(self.references.inside(used) or [used]) - self.named_like_tests
        if used in self.references.paths and _is_code(used):
            group = self._helper_group(used) if files else None
            return set(self.references.inside(group) or [group]) - self.named_like_tests if group else set()
        if used not in self.references.paths and any(_is_code(it) and not self._helper_group(it) for it in files):
            return set()
        return {path for path in files if _is_code(path) or self._may_be_test_data(path)}

    def _may_be_test_data(self, path: str) -> bool:
        if _FOLDER_OF_TEST_DATA.search(path):
            return True
        return not (_BUILD_FILE.search(path) or _LOADED_BY_CONVENTION.search(path) or _DOCUMENT.search(path))

    def _find_helper_group(self, path: str) -> str | None:
        """Returns the folder (or the file itself) that marks a code file as a test helper, or None."""
        inside = self._in_project(path)
        project, shipped = path.removesuffix(inside), self._shipped_by(path)
        if _BUILD_FILE.search(path) or _NOT_THE_PRODUCT.search(inside) or inside.partition("/")[0] in shipped:
            return None
        for folder in reversed([folder for folder in folders_above(inside) if folder]):
            is_named = (
                _NAMED_FOR_TESTS.fullmatch(posixpath.basename(folder))
                or _FOLDER_OF_SUPPORT.search(folder)
                or _TOP_FOLDER_OF_SUPPORT.fullmatch(folder)
                or (
                    path.endswith(".go")
                    and folder == posixpath.dirname(inside)
                    and _GO_PACKAGE_FOR_TESTS.search(folder)
                )
            )
            # A folder with tests of its own is a part of the product that nothing uses yet.
            has_tests = not self.named_like_tests.isdisjoint(self.references.inside(project + folder))
            if not has_tests and (is_named or shipped or self._is_new_and_untested(project + folder)):
                return project + folder
        stem, text = posixpath.basename(path).partition(".")[0], without_inline_tests(path, self._texts.get(path, ""))
        is_left_out = shipped and "/" not in inside
        is_a_helper = _NAMED_FOR_TESTS.fullmatch(stem) or _USES_A_TEST_FRAMEWORK.search(text)
        # In Go the files of a package use each other with no import, so nothing shows that only tests use one.
        is_new = path not in self._base_files and stem != "__init__" and not path.endswith(".go")
        is_new_data = is_new and not (_DEFINES_BEHAVIOUR.search(text) or self._is_tested(stem))
        return path if is_left_out or is_a_helper or is_new_data else None

    def _is_new_and_untested(self, folder: str) -> bool:
        """Tells whether a folder is new at a project's top, has no test named after it, and no other code names it."""
        files, name = self.references.inside(folder), self._in_project(folder)
        if "/" in name or not self._base_files.isdisjoint(files) or name in ("src", "lib"):
            return False
        others = (text for path, text in self._texts.items() if path not in self._test_texts and path not in files)
        names = {name, *(posixpath.basename(path).partition(".")[0] for path in files)} - {"index", "__init__"}
        return not any(map(self._is_tested, names)) and not any(
            re.search(rf"\b{re.escape(name)}\b", it) for it in others
        )

    def _is_tested(self, name: str) -> bool:
        """Tells whether a test file, a test or a block of tests has this name in its own name."""
        return bool(name) and name.lower().replace("_", "").replace("-", "") in self._test_names

    @cached_property
    def _test_names(self) -> str:
        titles = (title for text in self._test_texts.values() for title in _TITLE_OF_A_TEST.findall(text))
        return re.sub(r"[_ -]", "", "/".join([*self.named_like_tests, *titles])).lower()

    def _shipped_by(self, path: str) -> Collection[str]:
        """Returns the top-level names that a path's project declares it packages, if the path is in its language."""
        language, shipped = self._packaging.get(owner_of(path, self.folders), (None, ()))
        return shipped if (language_of_file(path) or "").lower() == language else ()

    @cached_property
    def _packaging(self) -> dict[str | None, tuple[str, Collection[str]]]:
        projects = ((self._merged.inside(folder), settings) for folder, settings in self._projects.items())
        languages = ((project, language_of(project, settings)) for project, settings in projects)
        return {project.folder: (found.name, found.shipped(project)) for project, found in languages if found}

    def _has_code(self, path: str) -> bool:
        """Tells whether the top-level project folder that contains a path also contains code other than tests."""
        top = path.removesuffix(self._in_project(path)) + self._in_project(path).partition("/")[0]
        return any(it not in self.named_like_tests and it in self._code for it in self.references.inside(top))

    def _in_project(self, path: str) -> str:
        return within(owner_of(path, self.folders) or ".", path) or path


def _ending(path: str) -> str:
    """Returns the last two parts of a path: the folder's name and the file's name."""
    return "/".join(path.split("/")[-2:])


def _with_paths_joined(text: str) -> str:
    """Turns `"data" / "a.csv"` into `"data/a.csv"`."""
    return re.sub(r"""["'`][\s,+/]+["'`]""", "/", text)


def _is_code(path: str) -> bool:
    return language_of_file(path) is not None or path.endswith((".vue", ".svelte"))
