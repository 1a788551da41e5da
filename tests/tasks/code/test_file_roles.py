# ruff: noqa: E501  (a case a line)
import pytest

from support.repos import Repo
from support.stages import newest_change

PACKAGE = {
    "pyproject.toml": '[project]\nname = "shop"\n[tool.setuptools]\npackages = ["shop"]\n',
    "shop/__init__.py": "",
    "shop/cart.py": "",
}
APPLICATION = {"shop/__init__.py": "", "shop/cart.py": ""}
GO = {"go.mod": "module example.com/shop\n", "cart.go": "package shop\n"}
NODE = {"package.json": '{"main": "lib/cart.js", "files": ["lib"]}', "lib/cart.js": ""}
RUST = {"Cargo.toml": '[package]\nname = "shop"\n', "src/lib.rs": ""}
PYTHON_TEST = "tests/test_cart.py"


def roles_in(workspace, tmp_path, base, change):
    repo = Repo(tmp_path / "shop", base)
    source = next(path for path in base if "cart." in path or path == "src/lib.rs")
    repo.commit("Change (#1)", {source: "\n\n"} | change)
    return newest_change(workspace, repo)


@pytest.mark.parametrize(
    ("base", "change", "path"),
    [
        (PACKAGE, {PYTHON_TEST: "ROOT / 'tables' / 'prices.csv'"}, "tables/prices.csv"),
        (PACKAGE, {PYTHON_TEST: "Path('golden').glob('*')"}, "golden/page.html"),
        (PACKAGE, {PYTHON_TEST: "open('prices.json')"}, "prices.json"),
        (PACKAGE, {PYTHON_TEST: "open('data/b.csv')", "shop/cart.py": "open('data/a.csv')", "data/a.csv": ""}, "data/b.csv"),
        (PACKAGE, {PYTHON_TEST: "run([python, 'examples/demo.py'])"}, "examples/demo.py"),
        (PACKAGE, {PYTHON_TEST: "from harness.carts import full"}, "harness/carts.py"),
        (PACKAGE, {PYTHON_TEST: "import kit", "kit.py": "load('kit_data/a.bin')"}, "kit_data/a.bin"),
        (PACKAGE, {PYTHON_TEST: ""}, "pytest.ini"),
        (PACKAGE, {PYTHON_TEST: "open('cases/a.sql')"}, "cases/a.sql"),
        (PACKAGE, {PYTHON_TEST: "Path('fixtures').glob('*')", "shop/cart.py": "URL = '/api/fixtures'"}, "fixtures/a.csv"),
        (PACKAGE, {PYTHON_TEST: "open('data/cases.csv')", "shop/cart.py": "home / 'data'"}, "data/cases.csv"),
        (APPLICATION, {PYTHON_TEST: "import harness.build"}, "harness/build.py"),
        (GO, {"cart_test.go": 'import "example.com/shop/shoptest"'}, "shoptest/full.go"),
        (NODE, {"test/cart.js": "require('../lib/fixtures/a')", "package.json": "{}"}, "lib/fixtures/a.js"),
        (NODE, {"test/cart.js": "", "package.json": '{"scripts": {"test": "node -r ./setup.js --test"}}'}, "setup.js"),
        (APPLICATION, {PYTHON_TEST: "from shop import testutils"}, "shop/testutils.py"),
        (GO, {"cart_test.go": 'import "example.com/shop/internal/carts"'}, "internal/carts/full.go"),
        (GO, {"cart_test.go": 'os.ReadFile("cases/a.json")'}, "cases/a.json"),
        (NODE, {"test/cart.js": "require('../kit')"}, "kit/index.js"),
        (NODE, {"test/cart.js": "", "jest.config.js": "setupFiles: ['./setup-tests.js']"}, "setup-tests.js"),
        (RUST, {"src/lib.rs": 'fn a() {}\n#[cfg(test)]\nmod tests { const A: &str = include_str!("../cases/a.txt"); }'}, "cases/a.txt"),
    ],
)  # fmt: skip
def test_a_file_that_only_tests_need_goes_with_the_hidden_tests(workspace, tmp_path, base, change, path):
    assert path in roles_in(workspace, tmp_path, base, change | {path: "1"}).test_paths


@pytest.mark.parametrize(
    ("base", "change", "path"),
    [
        (PACKAGE, {"shop/cart.py": "from .ab_test import group"}, "shop/ab_test.py"),
        (PACKAGE, {"shop/cart.py": "from shop.test import a", "shop/test/a.py": "from . import b"}, "shop/test/b.py"),
        (PACKAGE, {"shop/cart.py": "BACKEND = 'shop.test_mode.Backend'"}, "shop/test_mode.py"),
        (PACKAGE, {"shop/cart.py": "HERE / 'test_data' / 'cards.json'"}, "shop/test_data/cards.json"),
        (PACKAGE, {"shop/cart.py": "open(f'rates/{name}')", PYTHON_TEST: "Path('rates').glob('*')"}, "rates/a.csv"),
        (PACKAGE, {PYTHON_TEST: "from shop import testing"}, "shop/testing.py"),
        (PACKAGE, {PYTHON_TEST: "Path('migrations').glob('*')"}, "migrations/1.sql"),
        (APPLICATION, {PYTHON_TEST: "import billing.tax\ndef test_tax(): pass"}, "billing/tax.py"),
        (APPLICATION, {PYTHON_TEST: "import support.admin", "shop/cart.py": "include('support.urls')", "support/urls.py": ""}, "support/admin.py"),
        (APPLICATION, {PYTHON_TEST: "import billing.models", "shop/cart.py": "APPS = ['billing']"}, "billing/models.py"),
        (GO, {"cart.go": 'import (\n\tab "example.com/shop/ab/test"\n)', "cart_test.go": ""}, "ab/test/groups.go"),
        (GO, {"cart_test.go": 'import "example.com/shop"'}, "sample.go"),
        (NODE, {"lib/cart.js": "import a from './ab.test.js'", "test/cart.js": ""}, "lib/ab.test.ts"),
        (RUST, {"src/lib.rs": "pub mod ab_test;", "tests/cart.rs": ""}, "src/ab_test.rs"),
    ],
)  # fmt: skip
def test_what_the_product_uses_is_source_whatever_its_name(workspace, tmp_path, base, change, path):
    files = ({PYTHON_TEST: ""} if base in (PACKAGE, APPLICATION) else {}) | change | {path: "def a(): pass"}
    assert path in roles_in(workspace, tmp_path, base, files).reference_paths


@pytest.mark.parametrize(
    "files",
    [
        {"shop/settings.py": "TEST_RUNNER = 'shop.tests.kit.Runner'"},
        {"scripts/update.py": "from shop.tests import kit"},
        {"shop/cart.py": "skip(Path('shop/tests'))"},
        {"shop/cart.py": "import kit"},
    ],
)
def test_a_test_file_stays_a_test_if_the_product_only_mentions_it(workspace, tmp_path, files):
    assert "shop/tests/kit.py" in roles_in(workspace, tmp_path, PACKAGE, files | {"shop/tests/kit.py": "1"}).test_paths


def test_unchanged_test_data_is_guarded_too_and_docs_are_incidental(workspace, tmp_path):
    base = PACKAGE | {"fixtures/old.csv": "", "shop/page.html": "", "tests/test_old.py": "open('fixtures/old.csv')"}
    roles = roles_in(workspace, tmp_path, base, {PYTHON_TEST: "", "docs/a.md": "", "shop/page.html": "1"}).roles
    assert (roles.test_files, roles.incidental_paths) == (("fixtures/",), ("docs/a.md",))


def test_a_test_helper_is_the_reference_if_no_other_source_changes(workspace, tmp_path):
    repo = Repo(tmp_path / "shop", PACKAGE)
    repo.commit("Add a kit (#1)", {"harness/carts.py": "1", PYTHON_TEST: "import harness.carts"})
    assert newest_change(workspace, repo).reference_paths == ("harness/carts.py",)
