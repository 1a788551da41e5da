import pytest

from ownbench.tasks.code.definitions import definitions_in
from ownbench.tasks.code.syntax import Source


def definitions(path, text):
    return definitions_in(Source(path, text.encode()))


@pytest.mark.parametrize(
    ("path", "text", "signature"),
    [
        ("a.py", "def add(\n    a,  # first\n    b=1,\n):\n    local = 1\n", "def add(a, b=1)"),
        ("a.js", "export const add = (a, b) => { const local = 1 }", "export const add = (a, b)"),
        ("a.ts", "function add(a: number, b = 1): void { let local }", "function add(a: number, b = 1): void"),
        ("a.go", "package a\nfunc add(a, b int) int { var local int }", "func add(a, b int) int"),
        ("a.rs", "pub fn add(a: u8, b: u8) -> u8 { const LOCAL: u8 = 1; }", "pub fn add(a: u8, b: u8) -> u8"),
    ],
)
def test_a_function_has_a_one_line_signature_and_its_locals_are_not_listed(path, text, signature):
    (found,) = definitions(path, text)
    assert (found.kind, found.name, found.signature, found.parameters) == ("function", "add", signature, ("a", "b"))


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.py", "class Cart:\n    def add(self):\n        self.size = 1\n"),
        ("a.js", "class Cart { add() { this.size = 1 } }"),
        ("a.ts", "interface Cart { add(): void; size: number }"),
        ("a.go", "package a\ntype Cart[K any] struct { size int }\nfunc (c *Cart[K]) add() {}"),
        ("a.rs", "struct Cart<K> { size: K }\nimpl<K> Cart<K> { fn add(&self) {} }"),
    ],
)
def test_methods_and_fields_belong_to_their_type(path, text):
    found = {(it.kind, it.owner, it.name) for it in definitions(path, text)}
    assert found == {("type", "", "Cart"), ("function", "Cart", "add"), ("field", "Cart", "size")}


def test_a_constructor_is_called_by_the_name_of_its_class():
    assert definitions("a.py", "class Cart:\n    def __init__(self): ...\n")[1].called_as == "Cart"


def test_a_language_without_a_grammar_has_no_definitions():
    assert definitions("a.rb", "def add(a, b)\nend\n") == []
