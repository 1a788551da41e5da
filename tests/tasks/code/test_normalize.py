import pytest

from ownbench.tasks.code.normalize import normalized
from ownbench.tasks.code.syntax import Source


def are_equal(path, one, other):
    return normalized(Source(path, one.encode())) == normalized(Source(path, other.encode()))


@pytest.mark.parametrize(
    ("path", "one", "other"),
    [
        ("a.py", "def f(a):\n    return 'x'\n", 'import os\ndef f(a: int) -> str:\n    """Doc."""\n    return "x"\n'),
        ("a.js", "f(1, 2)", "import a from 'a'\n// why\nf(\n  1,\n  2,\n);"),
        ("a.ts", "let a = 1", "interface A {}\nlet a: number = 1"),
        ("a.go", "package a\nvar a = 1", 'package a\nimport "os"\n// why\nvar a = 1'),
        ("a.rs", "fn f() {}", "use std::io;\n/// Doc.\nfn f() {\n}"),
    ],
)
def test_comments_imports_type_hints_and_layout_make_no_difference(path, one, other):
    assert are_equal(path, one, other)


@pytest.mark.parametrize(
    ("path", "one", "other"), [("a.py", "a + b", "a - b"), ("a.js", "f('a b')", "f('ab')"), ("a.txt", "a b", "a  b")]
)
def test_code_the_inside_of_a_string_and_any_byte_of_an_unparsed_file_make_a_difference(path, one, other):
    assert not are_equal(path, one, other)
