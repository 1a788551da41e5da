import pytest

from ownbench.tasks.code.interface import interface_of, module_name


def interface(change):
    return interface_of(change, change.tests())


@pytest.mark.parametrize(
    ("path", "source", "test_path", "test", "private"),
    [
        ("a.py", "def Total(): ...\ndef _round(): ...\n", "test_a.py", "def test_it():\n    Total()\n", "_round"),
        ("a.ts", "export function Total() {}\nfunction _round() {}", "a.test.ts", "it('a', () => Total())", "_round"),
        ("a.go", "func Total() {}\nfunc round() {}", "a_test.go", "func TestIt() { Total() }", "round"),
        ("a.rs", "pub fn Total() {}\nfn round() {}", "tests/a.rs", "#[test]\nfn it() { Total(); }", "round"),
    ],
)
def test_only_new_names_that_tests_use_are_listed(parse_change, path, source, test_path, test, private):
    found = interface(parse_change({path: "\n"}, {path: source}, {test_path: test}))
    assert [(entry.names, entry.is_new) for entry in found.entries] == [(("Total",), True)]
    assert found.private_names == {private}


@pytest.mark.parametrize(
    ("call", "expected"), [("total(1, tax=2)", [("tax",)]), ("total(1, 2)", [()]), ("total(1)", [])]
)
def test_a_changed_signature_is_listed_only_if_a_test_needs_the_change(parse_change, call, expected):
    change = parse_change(
        {"a.py": "def total(cart): ...\n"},
        {"a.py": "def total(cart, tax=0): ...\n"},
        {"test_a.py": f"def test_it():\n    {call}\n"},
    )
    assert [entry.names for entry in interface(change).entries] == expected


def test_a_new_module_is_listed_only_if_a_test_imports_it(parse_change):
    change = parse_change(
        {}, {"shop/tax.py": "A = 1\n", "shop/other.py": "B = 1\n"}, {"test_a.py": "import shop.tax\n"}
    )
    assert interface(change).new_modules == ("shop/tax.py",)


@pytest.mark.parametrize("path", ["tax.py", "tax/__init__.py", "tax/index.ts", "tax.d.ts", "tax/a.go", "tax/mod.rs"])
def test_a_module_is_named_after_its_file_or_its_folder(path):
    assert module_name(path) == "tax"
