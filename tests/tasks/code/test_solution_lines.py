import pytest

from ownbench.tasks.code.solution_lines import SolutionLines

LINE = "total = price * count"


@pytest.mark.parametrize(
    ("path", "source"),
    [
        ("a.py", "def f(price, count):\n    {}  # why\n"),
        ("a.js", "function f(price, count) {{\n  {} // why\n}}"),
        ("a.go", "func f(price, count int) {{\n\t{} // why\n}}"),
        ("a.rs", "fn f(price: u8, count: u8) {{\n    {} // why\n}}"),
    ],
)
def test_a_quoted_line_is_found_whatever_its_spacing_but_a_signature_may_be_quoted(parse_change, path, source):
    lines = SolutionLines.of(parse_change(reference={path: source.format(LINE)}))
    assert lines.quoted_in("Write `total=price*count` there.") == [LINE]
    assert lines.quoted_in(source.format("")) == []


def test_imports_short_lines_and_lines_that_the_tests_have_too_may_be_quoted(parse_change):
    source = "from shop import a, b\nx = 1\nif x:\n    print(x + x, x)\n"
    lines = SolutionLines.of(parse_change({}, {"a.py": source}, {"test_a.py": "print(x + x, x)\n"}))
    assert (lines.quoted_in(source), lines.size) == ([], 4)
