"""Runs the Rust recipe's scripts, as the grader does, on solutions that differ from the reference."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ownbench.tasks.recipes.rust import run_inline as inline
from ownbench.tasks.verifier.junit import read_statuses
from support.machine import missing
from support.repos import Repo

pytestmark = pytest.mark.slow

MANIFEST = '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n'
NO_DOCTESTS = MANIFEST + "[lib]\ndoctest = false\n"


@pytest.fixture
def solved(tmp_path):
    """Makes a repository with a solution applied to the base, and the reference's inline tests as hidden tests."""
    if not shutil.which("cargo"):
        missing("cargo")

    def prepare(base, solution, reference=()):
        repo = Repo(tmp_path / "calc", {"Cargo.toml": NO_DOCTESTS, ".gitignore": "target\nCargo.lock\n"} | base)
        repo.write(solution)
        for path, text in dict(reference).items():
            repo.write({inline.hiding_place(path): inline.with_imports(inline.tests_of(text), text)})
        (tmp_path / "plan.json").write_text(json.dumps({"test_path_pattern": r"^tests/|_tests?\.rs$"}))
        return repo

    return prepare


def script(repo, name, *arguments, **env):
    command = [sys.executable, "-I", Path(inline.__file__).with_name(name), *arguments]
    subprocess.run(command, cwd=repo.path, env=os.environ | env, check=True)


def statuses(repo, **env):
    script(repo, "run_inline.py", "../plan.json", **env)
    script(repo, "run_cargo.py", "../report.xml", **env)
    return read_statuses(repo.path.parent / "report.xml", "dotted", [])


def passed(*tests):
    return dict.fromkeys(tests, "passed")


def module_of_tests(body, head="use super::*;"):
    return f"#[cfg(test)]\nmod tests {{\n    {head}\n    #[test]\n    fn works() {{ {body} }}\n}}\n"


DECLARES_THE_NAMES = """
pub mod other;
pub struct Calc { pub limit: i32 }
#[cfg(test)] use std::collections::{BTreeMap, HashMap};
#[cfg(test)] mod helpers;
#[cfg(test)] const LIMIT: i32 = 3;
#[cfg(test)] struct Pair { limit: i32 }
#[cfg(test)] pub(crate) fn limit() -> i32 { 1 }
#[cfg(test)] macro_rules! twice { ($n:expr) => { $n * 2 } }
#[cfg(test)] impl Default for Calc { fn default() -> Self { Calc { limit: 0 } } }
impl Calc { #[cfg(test)] fn len(&self) -> usize { 9 } }
#[test] fn add() { assert_eq!(helpers::four(), twice!(2)); }
""" + module_of_tests("""
    let (calc, pair) = (Calc { limit: limit() }, Pair { limit: LIMIT }); // é
    assert_eq!((calc.limit, pair.limit, calc.len(), "é".len()), (1, 3, 9, 2));
    assert_eq!(format!("{LIMIT}"), "3");
    let limit = other::limit();
    assert_eq!(Calc { limit }.limit, 5 + Calc::default().limit);
    let _: (HashMap<u8, u8>, BTreeMap<u8, u8>) = (std::collections::HashMap::new(), BTreeMap::new());
""")
TAKES_THE_NAMES = """
use std::collections::HashMap;
pub mod other;
mod helpers;
macro_rules! twice { ($n:expr) => { $n } }
#[derive(Default)] pub struct Calc { pub limit: i32 }
pub struct Pair(pub HashMap<u8, u8>);
const LIMIT: i32 = -1;
fn limit() -> i32 { twice!(LIMIT) }
pub fn add() -> i32 { limit() + helpers::zero() }
impl Calc { pub fn len(&self) -> usize { 0 } }
"""


def test_inline_tests_keep_their_own_items_and_ids_when_the_solution_takes_their_names(solved):
    other = "pub fn limit() -> i32 { 5 }\n" + module_of_tests("assert_eq!(limit() + crate::limit(), 6)")
    base = {"src/lib.rs": DECLARES_THE_NAMES, "src/other.rs": other, "src/helpers.rs": "pub fn four() -> i32 { 4 }\n"}
    repo = solved(base, {"src/lib.rs": TAKES_THE_NAMES, "src/helpers.rs": "pub fn zero() -> i32 { 0 }\n"})
    for _ in range(2):
        assert statuses(repo) == passed("calc add", "calc tests::works", "calc other::tests::works")


def test_a_name_from_two_glob_imports_resolves_to_the_tests_own_under_a_custom_command(solved):
    check, two = "assert_eq!(two(), 2)", "pub fn two() -> i32 { 2 }\n"
    base = {
        "src/lib.rs": f"#[cfg(test)]\nmod kit {{ {two} }}\n" + module_of_tests(check, "use super::{*, kit::*};"),
        "tests/common/mod.rs": two,
        "tests/a.rs": f"mod common;\nuse calc::*;\nuse common::*;\n#[test]\nfn works() {{ {check} }}\n",
    }
    repo = solved(base, {"src/lib.rs": "pub fn two() {}\n"})
    script(repo, "run_inline.py", "../plan.json")
    script(repo, "run_repairs.py")
    output = subprocess.run(["cargo", "test"], cwd=repo.path, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert output.count("works ... ok") == 2


def test_inline_tests_get_the_imports_that_the_solution_does_without(solved):
    body = """
        let mut text = String::new();
        write!(text, "{}", Map::<u8, u8>::new().len() + HashSet::<u8>::new().len()).unwrap();
        assert_eq!((text.len().cmp(&1), min(1, 2)), (Equal, one()));
        let _: Option<super::Ordering> = None::<std::sync::atomic::Ordering>;
    """
    imports = "use std::{cmp::Ordering::*, collections::HashMap as Map, fmt::Write, sync::atomic::Ordering};\n"
    code = "pub fn one() -> i32 { 1 }\n"
    reference = {"src/lib.rs": imports + code + module_of_tests(body)}
    assert statuses(solved({"src/lib.rs": "use std::cmp::min;\n"}, {"src/lib.rs": code}, reference)) == passed(
        "calc tests::works"
    )


PRIVATE = "struct Sum(i32);\nimpl Sum { fn new() -> Self { Sum(1) } }\nfn half(n: i32) -> i32 { n / 2 }\n"
USES_PRIVATE = module_of_tests("assert_eq!(half(Sum::new().0 + Sum(3).0), super::half(4))", "use super::{half, Sum};")


def test_items_may_move_to_other_files_with_or_without_their_tests(solved):
    whole = "pub fn one() -> i32 { 1 }\n" + module_of_tests("assert_eq!(one(), 1)")
    base = {"src/lib.rs": "mod a;\nmod gone;\npub use gone::one;\n", "src/a.rs": PRIVATE + USES_PRIVATE}
    solution = {
        "src/lib.rs": "mod a;\nmod b;\nmod new;\npub use new::one;\n",
        "src/a.rs": "",
        "src/b.rs": "mod deep;\n",
        "src/b/deep.rs": PRIVATE,
        "src/gone.rs": None,
        "src/new.rs": whole,
    }
    repo = solved(base | {"src/gone.rs": whole}, solution)
    for _ in range(2):
        assert statuses(repo) == passed("calc a::tests::works", "calc gone::tests::works")


def test_other_tests_still_report_after_the_solution_deletes_a_module(solved):
    base = {"src/lib.rs": "mod gone;\n" + module_of_tests(""), "src/gone.rs": PRIVATE + USES_PRIVATE}
    assert statuses(solved(base, {"src/lib.rs": "", "src/gone.rs": None})) == passed("calc tests::works")


@pytest.mark.parametrize(
    ("base", "solution", "call"),
    [
        ("", "", "max(1, 2)"),
        ("pub fn one() {}\n", "mod hidden { pub fn one() {} }\n", "one()"),
        ("pub mod a {}\n", "pub mod a { fn new() {} }\n", "a::new()"),
    ],
    ids=["a function is missing", "a public path is broken", "a new function is private"],
)
def test_no_repair_supplies_what_the_solution_lacks(solved, base, solution, call):
    repo = solved({"src/lib.rs": base}, {"src/lib.rs": solution}, {"src/lib.rs": module_of_tests(f"{call};")})
    assert statuses(repo) == {"calc (outside any test)": "failed"}


def documented(example, code):
    return f"/// ```\n/// {example}\n/// ```\n{code}\n"


def test_the_examples_that_run_are_those_of_the_base_commit(solved):
    base = documented("assert_eq!(calc::one(), 1);", "pub fn one() -> i32 { 1 }")
    base += documented("assert_eq!(calc::two(), 2);", "pub fn two() -> i32 { 2 }")
    base += documented("calc::one();", "fn private() {}")
    solution = "mod moved;\npub use moved::one;\n" + documented("calc::two();", "pub fn two() -> i32 { 3 }")
    moved = documented("absent();", "pub fn one() -> i32 { 1 }")
    repo = solved({"Cargo.toml": MANIFEST, "src/lib.rs": base}, {"src/lib.rs": solution, "src/moved.rs": moved})
    assert statuses(repo) == {
        "doctest src/lib.rs - one": "passed",
        "doctest src/lib.rs - two": "failed",
        "doctest src/lib.rs - private": "passed",
    }


def test_the_examples_of_the_base_still_run_when_the_solution_drops_a_dependency(solved):
    code = documented("calc::one();", "pub fn one() {}")
    files = {"dep/Cargo.toml": NO_DOCTESTS.replace("calc", "dep") + "test = false\n", "dep/src/lib.rs": "pub struct A;"}
    files |= {"Cargo.toml": MANIFEST + '[dependencies]\ndep.path = "dep"\n', "src/lib.rs": "use dep::A;\n" + code}
    repo = solved(files, {})
    subprocess.run(["cargo", "build"], cwd=repo.path, check=True)
    repo.write({"Cargo.toml": MANIFEST, "src/lib.rs": "pub fn one() {}"})
    assert statuses(repo) == passed("doctest src/lib.rs - one")


def test_a_file_that_the_grader_calls_source_has_its_tests_replaced_whatever_its_name(solved, tmp_path):
    files = {"Cargo.toml": MANIFEST, "src/lib.rs": documented("", "mod load_test;") + "#[test]\nfn other() {}\n"}
    files["src/load_test.rs"] = "#[test]\nfn test_123() { panic!() }\n"
    repo = solved(files, {"src/load_test.rs": "#[test]\nfn test_123() {}\n"})
    (tmp_path / "changed").write_text("src/load_test.rs\0")
    assert statuses(repo, OWNBENCH_ONLY_TEST="123") == passed("calc load_test::test_123")
    listed = statuses(repo, OWNBENCH_ONLY_TEST="123", OWNBENCH_CHANGED_FILES=str(tmp_path / "changed"))
    assert listed == {"calc load_test::test_123": "failed"}


def test_files_that_are_wholly_for_tests_are_put_back(solved):
    tests = {
        "src/kit.rs": "mod inner;\n",
        "src/kit/inner.rs": "fn a() {}\n",
        "src/own.rs": "#![cfg(test)]\nfn b() {}\n",
    }
    base = tests | {"src/lib.rs": "#[cfg(test)]\nmod kit;\nmod own;\n"}
    repo = solved(base, {"src/kit.rs": None, "src/kit/inner.rs": "", "src/own.rs": ""})
    script(repo, "run_inline.py", "../plan.json")
    assert {path: (repo.path / path).read_text() for path in tests} == tests
