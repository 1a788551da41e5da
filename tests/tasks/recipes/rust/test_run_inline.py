"""Extracts and replaces the tests that are written inside Rust source files."""

import pytest

from ownbench.tasks.recipes.rust import run_inline as inline
from support.repos import Repo
from support.stages import mined, newest_change

MANIFEST = '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n'
CODE = "pub fn add(a: i32, b: i32) -> i32 { a - b }\n"
FIXED = CODE.replace("a - b", "a + b")
OLD = "\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn old() {}\n}\n"
NEW = OLD.replace("old", "new")
AWKWARD = [
    'const A: &str = "} #[cfg(test)] mod a {";\n',
    'const A: &str = r##"\\"# } #[test] fn a() {"##;\n',
    "/* /* nested */ #[test] fn a() { */\nfn b() {}\n",
    "fn a<'a>(_: &'a u8) -> [char; 4] { ['}', '\\'', '\"', '\\u{7d}'] } // {\n",
    "static A: B = B { b: 1 };\nuse a::{b, c};\n",
    "impl A<{ 1 + 1 }> {\n    pub(crate) const fn b() {}\n}\n",
    "macro_rules! a { () => { #[test] fn b() {} } }\n",
    "#[cfg(not(test))]\nfn a() {}\n#[cfg(any(test, unix))]\nfn b() {}\n#[cfg_attr(test, derive(Debug))]\nstruct C;\n",
    '#[cfg(all(unix, not(test)))]\nfn a() {}\n#[cfg(all(any(unix, test), feature = "test"))]\nfn b() {}\n',
    "//! Café\r\n#![no_std]\r\nfn a() {}\r\n",
]


@pytest.mark.parametrize("code", AWKWARD)
def test_code_that_looks_like_tests_is_kept_byte_for_byte(code):
    assert inline.tests_of(code + OLD + code) == OLD
    assert inline.with_tests_of(code + OLD + code, NEW) == code + NEW + code


@pytest.mark.parametrize(
    "test",
    [
        "#[test]\nfn a() {}\n",
        '/// Why.\n#[tokio::test(flavor = "current_thread")]\nasync fn a() {}\n',
        '#[cfg(all(feature = "a", not(miri), test))]\npub(crate) mod a;\n',
        "#[cfg(test)]\nuse a::{b, c};\n",
        "mod tests {\n    use super::*;\n}\n",
    ],
)
def test_each_way_to_write_a_test_is_found(test):
    assert inline.tests_of(CODE + test + CODE) == test


def test_tests_go_into_their_module_or_impl_and_a_macro_before_its_uses():
    helper, macro = "    #[cfg(test)]\n    fn help() {}\n", "#[cfg(test)]\nmacro_rules! m { () => {} }\n"
    tests = inline.tests_of(f"{macro}impl A {{\n{helper}}}\nimpl<T> B<T> {{\n{helper}}}\nmod c {{\n{NEW}}}\n")
    placed = inline.with_tests_of(f"//! Doc\nmod c {{\n{FIXED}{OLD}}}\nimpl A {{\n}}\n", tests)
    assert placed == (
        f"//! Doc\n{macro}mod c {{\n{FIXED}{NEW}}}\nimpl A {{\n{helper}}}\n#[cfg(test)]\nimpl<T> B<T> {{\n{helper}}}\n"
    )
    assert inline.with_tests_of(placed, tests) == placed


def test_tests_are_placed_after_a_last_line_that_has_no_newline():
    assert inline.tests_of(inline.with_tests_of("fn a() {} // the end", "#[test]\nfn b() {}\n")).endswith("b() {}\n")


def crate(tmp_path, source):
    return Repo(tmp_path / "calc", {"Cargo.toml": MANIFEST, "src/lib.rs": source})


def test_inline_tests_are_hidden_and_the_fix_is_not(workspace, tmp_path):
    repo = crate(tmp_path, CODE + OLD)
    declared = "#[cfg(test)]\nmod helpers;\n"
    repo.commit("Fix (#1)", {"src/lib.rs": FIXED + NEW + declared, "src/helpers.rs": "pub fn help() {}\n"})
    change = newest_change(workspace, repo)
    assert change.reference_paths == ("src/lib.rs",)
    repo.git("checkout", "HEAD~")
    repo.git("apply", stdin=change.reference + change.hidden_tests)
    assert {path: (repo.path / path).read_text() for path in change.reference_paths + change.test_paths} == {
        "src/lib.rs": FIXED + OLD,
        "src/__inline__/lib_tests.rs": NEW + declared,
        "src/__inline__/helpers_tests.rs": "pub fn help() {}\n",
    }


@pytest.mark.parametrize(("source", "reason"), [(CODE + NEW, "changes no source"), (FIXED + OLD, "changes no tests")])
def test_a_change_to_only_the_code_or_only_the_tests_is_not_a_candidate(workspace, tmp_path, source, reason):
    repo = crate(tmp_path, CODE + OLD)
    repo.commit("Change (#1)", {"src/lib.rs": source})
    assert mined(workspace, repo)[0][1].reason == reason
