import pytest

from ownbench.tasks.code.uses import uses_in


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("test_a.py", "def test_it():\n    cart = make(1, 2)\n    cart.total\n"),
        ("a.test.js", "it('works', () => { const cart = make(1, 2); cart.total })"),
        ("a.test.ts", "it('works', () => { const cart: Cart = make(1, 2); cart.total })"),
        ("a_test.go", "package a\nfunc TestIt(t *testing.T) { cart := make(1, 2); cart.total() }"),
        ("tests/a.rs", "#[test]\nfn it() { let cart = make(1, 2); cart.total(); }"),
    ],
)
def test_a_test_uses_outside_names_but_not_its_own_variables(parse_change, path, text):
    uses = uses_in(parse_change(tests={path: text}).tests())
    assert ("make" in uses.words, "total" in uses.members, "cart" in uses) == (True, True, False)


def test_keywords_arguments_imports_and_mocks_are_told_apart(parse_change):
    text = "from shop.cart import make\ndef test_it():\n    make(1, 2, tax=3)\n    patch('shop.clock.now')\n"
    uses = uses_in(parse_change(tests={"test_a.py": text}).tests())
    assert (uses.keys, uses.patched, uses.most_arguments["make"]) == ({"tax"}, {"now"}, 2)
    assert uses.modules == {"shop", "cart", "clock"}
    assert {("cart", "make"), ("clock", "now")} <= uses.pairs


def test_unchanged_tests_and_tests_that_are_not_run_use_nothing(parse_change):
    old = "def test_old():\n    one()\n"
    new = f"{old}def test_run():\n    two()\ndef test_other():\n    three()\n"
    change = parse_change({"test_a.py": old}, tests={"test_a.py": new})
    assert uses_in(change.tests(["test_a.py::test_old", "test_a.py::test_run"])).words == {"two"}
