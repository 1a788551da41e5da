"""Rewrites a Python or Go solution without changing its behaviour. Each rewrite returns the files that it changes."""

import ast
import posixpath
import random
import re
from collections.abc import Callable
from dataclasses import dataclass

from ownbench.tasks.code.syntax import Source, text_of
from ownbench.tasks.repo.paths import is_test

type Files = dict[str, bytes]


@dataclass(frozen=True)
class Solution:
    """The code of a task before and after its reference."""

    tree: Files
    """Every Python and Go file, with the reference and the hidden tests in place."""
    base: Files
    changed: list[str]
    """The product's files that the reference changes."""


def rename(solution: Solution, rng: random.Random) -> Files:
    """Renames each private name at the top of a changed file, and each new private member, unless a test uses it."""
    code = {path: Source(path, content) for path, content in solution.tree.items() if not is_test(path)}
    tests = [Source(path, content) for path, content in solution.tree.items() if is_test(path)]
    fixed = {
        word for test in tests for node in test.nodes("word", "member", "patched") for word in _words(text_of(node))
    }
    # Python can put a private name together as it runs, as in `globals()[f"_{name}"]`.
    fixed |= {
        f"_{name.decode()}"
        for source in code.values()
        if b'"_{' in source.content
        for name in re.findall(rb'"(\w+)"', source.content)
    }
    old_words = set(_words(b" ".join(solution.base.values()).decode(errors="replace")))
    private = {
        name: f"{name}Alt{rng.randrange(100)}"
        for path in solution.changed
        for match in (match for kind in ("function", "type", "value", "field") for match in code[path].matches(kind))
        for node in match["name"]
        if re.fullmatch(r"_[^\W_]\w*" if path.endswith(".py") else r"(?!init$|main$)[a-z]\w*", name := text_of(node))
        if name not in fixed and (name not in old_words or _is_at_the_top(code[path], name))
    }
    folders, files = {posixpath.dirname(path) for path in solution.changed}, {}
    for path, source in code.items():
        content = bytearray(source.content)
        # Python also names things in strings, as in type hints and `__slots__`.
        kept = source.mask("comment") if path.endswith(".py") else source.mask("comment", "string")
        for word in reversed(list(re.finditer(rb"\w+", source.content))):
            if (new := private.get(word[0].decode())) and not kept[word.start()]:
                content[word.start() : word.end()] = new.encode()
        if content != source.content and (path.endswith(".py") or posixpath.dirname(path) in folders):
            files[path] = bytes(content)
    return files


def reformat(solution: Solution, rng: random.Random) -> Files:
    """Prints Python again from its syntax tree, with no comments. Gives Go other indents and blank lines."""
    files = {}
    for path in solution.changed:
        source = Source(path, solution.tree[path])
        if path.endswith(".py"):
            files[path] = ast.unparse(ast.parse(source.content)).encode() + b"\n"
            continue
        in_string = source.mask("string")
        files[path] = b"".join(
            line if any(in_string[offset : offset + len(line)]) else b"\n" * rng.randrange(2) + line.expandtabs(3)
            for offset, line in source.lines()
        )
    return files


def move(solution: Solution, rng: random.Random) -> Files:
    """Moves a function to a new file, preferring one that the reference adds, and then one that it changes."""
    choices = []
    for path in solution.changed:
        base = solution.base.get(path, b"")
        for name, text in (_python_functions if path.endswith(".py") else _go_functions)(solution.tree[path]):
            rank = 0 if name.encode() not in base else 1 if text not in base else 2
            choices.append((rank, rng.random(), path, name, text))
    if not choices:
        return {}
    *_, path, name, text = min(choices)
    if path.endswith(".go"):
        return _move_in_go(path, solution.tree[path], text)
    return _move_in_python(solution, path, name, text, rng.choice(["_moved", "moved_test"]))


REWRITES: list[Callable[[Solution, random.Random], Files]] = [rename, reformat, move]


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text)


def _is_at_the_top(source: Source, name: str) -> bool:
    return re.search(rf"(?m)^(def|class|func|type|var|const) {name}\b|^{name}\b".encode(), source.content) is not None


def _python_functions(content: bytes) -> list[tuple[str, bytes]]:
    """Returns the name and text of each top-level function that needs nothing from its module until it is called."""
    lines, functions = content.splitlines(keepends=True), ast.parse(content).body
    names = [node.name for node in functions if isinstance(node, ast.FunctionDef)]
    return [
        (node.name, b"".join(lines[node.lineno - 1 : node.end_lineno]))
        for node in functions
        if isinstance(node, ast.FunctionDef) and not node.decorator_list and names.count(node.name) == 1
        if not node.name.startswith("__") and not any(isinstance(inner, ast.Global) for inner in ast.walk(node))
        if all(isinstance(it, ast.Constant | None) for it in (*node.args.defaults, *node.args.kw_defaults))
    ]


def _move_in_python(solution: Solution, path: str, name: str, text: bytes, module: str) -> Files:
    folder, own = posixpath.dirname(path), posixpath.basename(path).removesuffix(".py")
    dot = "." * (f"{folder}/__init__.py" in solution.tree)
    (function,) = ast.parse(text).body
    assert isinstance(function, ast.FunctionDef)
    package = "__package__" if own == "__init__" else f"__package__ + '.{own}'" if dot else repr(own)
    # It finds its old module's names as they are when it is called, as it did there.
    names = f"vars(sys.modules[{package}])"
    borrow = f"globals().update({{key: value for key, value in {names}.items() if key[:2] != '__'}})"
    function.body.insert(ast.get_docstring(function) is not None, ast.parse(borrow).body[0])
    header = "from __future__ import annotations\nimport sys\n"
    return {
        path: solution.tree[path].replace(text, f"from {dot}{module} import {name}\n".encode()),
        posixpath.join(folder, f"{module}.py"): f"{header}{ast.unparse(function)}\n".encode(),
    }


def _go_functions(content: bytes) -> list[tuple[str, bytes]]:
    functions = ((text_of(it["name"][0]), it["function"][0]) for it in Source("a.go", content).matches("function"))
    return [(name, node.text or b"") for name, node in functions if not node.start_point.column and name != "init"]


def _move_in_go(path: str, content: bytes, text: bytes) -> Files:
    """Moves a Go function to moved.go, leaving both files with only the imports that they use."""
    header = re.match(rb"(?ms).*?^package \w+\n((?:\s|//[^\n]*\n)*import (\(.*?\)|[^\n]*)\n)*", content)
    assert header

    def with_imports(body: bytes) -> bytes:
        def kept(line: re.Match[bytes]) -> bytes:
            name = line[1] or re.sub(rb"/v\d+$", b"", line[2]).rpartition(b"/")[2]
            return (
                line[0]
                if name == b"_" or re.search(rb"\b" + name + rb"\.", re.sub(rb"(?m)^\s*//.*", b"", body))
                else b""
            )

        return re.sub(rb'(?m)^(?:import |\t)(?:(\w+) )?"(.*)"\n', kept, header[0]) + body

    return {
        path: with_imports(content[header.end() :].replace(text, b"")),
        posixpath.join(posixpath.dirname(path), "moved.go"): with_imports(b"\n" + text + b"\n"),
    }
