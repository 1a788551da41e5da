import pytest

from ownbench.tasks.code.literals import GAP, literals_in
from ownbench.tasks.code.syntax import Source


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("a.py", '"""Docstring."""\nx = f"no {item} left"  # "comment"\n', [f"no {GAP} left"]),
        ("a.py", 'x = "one\\ntwo"\nassert x, "a note"\n', ["one", "two"]),
        ("a.js", "import a from 'module'\nit('title', () => f(`no ${item} left`))", [f"no {GAP} left"]),
        ("a.ts", "const a: string = 'it\\'s empty'", ["it's empty"]),
        ("a.go", 'package a\nimport "fmt"\nfunc f() { t.Fatal("a note"); g(`raw text`) }', ["raw text"]),
        ("a.rs", 'fn f() { g("is empty").expect("a note"); }', ["is empty"]),
        ("a.po", '# comment\nmsgid "is empty"\nplain line\n', ["is empty", "plain line"]),
    ],
)
def test_only_strings_that_a_test_can_depend_on_are_literals(path, text, expected):
    assert [literal for _, literal in literals_in(Source(path, text.encode()))] == expected
