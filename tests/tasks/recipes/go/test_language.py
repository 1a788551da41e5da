"""Detects, builds and runs Go projects."""

import base64
import hashlib
import json
import os
import shutil
import subprocess
import sys
import zipfile
from xml.etree import ElementTree

import pytest

from ownbench.schemas.errors import UnbuildableError
from ownbench.schemas.records import SandboxKind
from ownbench.tasks.agents.baselines import BASELINE_AGENTS
from ownbench.tasks.build.projects import detect_projects
from ownbench.tasks.recipes.go import run_go, run_go_names
from ownbench.tasks.repo.mirror import RepoMirror
from ownbench.tasks.sandbox import PROVIDERS
from ownbench.tasks.verifier.junit import read_statuses
from support.agents import Scripted
from support.machine import missing
from support.repos import Repo
from support.stages import build_one, draft, has_canary, newest_change, trial

MODULE = "module calc.test/calc\n\ngo 1.21\n"
CALC = "package calc\n\nfunc Add(a, b int) int { return a - b }\n"
FIXED = CALC.replace("a - b", "a + b")


def go_tests(package, imports=(), **bodies):
    head = "".join(f'import "{name}"\n' for name in ("testing", *imports))
    return f"package {package}\n\n{head}" + "".join(f"func {n}(t *testing.T) {{ {b} }}\n" for n, b in bodies.items())


BASE = {"go.mod": MODULE, "calc.go": CALC}
FIX = {"calc.go": FIXED, "calc_test.go": go_tests("calc", TestAdd="if Add(1, 2) != 3 { t.Fail() }")}


@pytest.fixture
def go():
    if not shutil.which("go"):
        missing("go")


def recipes(workspace, repo):
    repository = RepoMirror.fetch(workspace, str(repo.path))
    return [part.recipe for part in detect_projects(repository, newest_change(workspace, repo))]


def publish(proxy, name, source):
    """Puts a module in a folder that serves as a Go module proxy, and returns its go.sum lines."""

    def digest(files):
        listing = "".join(f"{hashlib.sha256(text.encode()).hexdigest()}  {path}\n" for path, text in files.items())
        return "h1:" + base64.b64encode(hashlib.sha256(listing.encode()).digest()).decode()

    manifest, folder = f"module {name}\n\ngo 1.21\n", proxy / name / "@v"
    files = {f"{name}@v1.0.0/go.mod": manifest, f"{name}@v1.0.0/lib.go": source}
    folder.mkdir(parents=True)
    (folder / "v1.0.0.mod").write_text(manifest)
    (folder / "v1.0.0.info").write_text(json.dumps({"Version": "v1.0.0"}))
    with zipfile.ZipFile(folder / "v1.0.0.zip", "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return f"{name} v1.0.0 {digest(files)}\n{name} v1.0.0/go.mod {digest({'go.mod': manifest})}\n"


def test_only_a_new_direct_dependency_is_named_and_only_imported_packages_are_compiled(workspace, tmp_path):
    old = MODULE + 'require (\n\t"old.test/a" v1.0.0 // the first\n)\n'
    repo = Repo(tmp_path / "calc", BASE | {"go.mod": old, "b.go": 'package calc\nimport (\n\tx "old.test/a/b"\n)\n'})
    new = old.replace("1.0.0", "1.1.0") + "require new.test/b v2.0.0\nrequire new.test/c v1.0.0 // indirect\n"
    repo.commit("Fix (#1)", FIX | {"go.mod": new})
    (recipe,) = recipes(workspace, repo)
    assert recipe.added_dependencies == ("new.test/b v2.0.0",)
    assert recipe.dependency_files == {"base/go.mod": old, "added/go.mod": new, "imports.txt": "old.test/a/b\n"}


def test_a_module_is_built_in_the_workspace_that_lists_it_and_outside_one_that_does_not(workspace, tmp_path):
    files = {"go.work": "go 1.21\nuse (\n\t./in\n\t./lib\n)\n", "lib/lib.go": "package lib\n"}
    files["lib/go.mod"] = "module calc.test/lib\nrequire old.test/a v1.0.0\n"
    both = [f"{folder}/" for folder in ("in", "out")]
    repo = Repo(tmp_path / "calc", files | {folder + path: text for folder in both for path, text in BASE.items()})
    repo.commit("Fix (#1)", {folder + path: text for folder in both for path, text in FIX.items()})
    inside, outside = recipes(workspace, repo)
    assert set(inside.dependency_files) == {"base/go.work", "base/in/go.mod", "base/lib/go.mod", "imports.txt"}
    assert ["GOWORK=off" in recipe.activate for recipe in (inside, outside)] == [False, True]
    assert not outside.dependency_files


def test_a_change_that_adds_the_first_go_mod_is_rejected(workspace, tmp_path):
    repo = Repo(tmp_path / "calc", {"calc.go": CALC})
    repo.commit("Use modules (#1)", FIX | {"go.mod": MODULE})
    with pytest.raises(UnbuildableError) as caught:
        recipes(workspace, repo)
    assert "had no go.mod" in caught.value.detail


@pytest.mark.parametrize(("address", "is_fixed"), [(":7072", True), ("127.0.0.1:8080", True), ("127.0.0.1:0", False)])
def test_tests_that_listen_on_a_fixed_port_are_marked(workspace, tmp_path, address, is_fixed):
    serving = go_tests("calc", ["net"], TestServe=f'net.Listen("tcp", "{address}")')
    repo = Repo(tmp_path / "calc", BASE | {"serve_test.go": serving})
    repo.commit("Fix (#1)", FIX)
    (suite,) = draft(workspace, repo, tmp_path / "task").folder.plan().suites
    assert suite.binds_fixed_port is is_fixed


@pytest.mark.slow
def test_other_tests_still_report_after_a_panic_an_exit_or_a_compile_error(go, tmp_path):
    files = {
        "a_test.go": go_tests(
            "calc",
            ["os"],
            TestPanics='panic("no")',
            TestExits="os.Exit(3)",
            TestForges='os.Stdout.WriteString("--- PASS: TestPanics (0.00s)\\n")',
            TestTable='t.Run("a b", func(t *testing.T) {}); t.Run("later", func(t *testing.T) { t.Skip() })',
        ),
        "broken/a_test.go": go_tests("broken", TestTable="Absent()"),
        "lost/a_test.go": go_tests("lost", ["calc.test/calc/absent"], TestTable="absent.F()"),
        "other/a_test.go": go_tests("other", TestTable="t.Fail()"),
        "leaks/a_test.go": go_tests("leaks_test", ["os"], TestA="")
        + "func TestMain(m *testing.M) { m.Run(); os.Exit(1) }",
        "empty/a_test.go": "package empty\n",
    }
    repo, report = Repo(tmp_path / "calc", BASE | files), tmp_path / "report.xml"
    subprocess.run([sys.executable, run_go.__file__, report], cwd=repo.path, check=True)
    assert read_statuses(report, "dotted", []) == {
        "calc.test/calc.TestPanics": "failed",
        "calc.test/calc.TestExits": "failed",
        "calc.test/calc.TestForges": "passed",
        "calc.test/calc.TestTable": "passed",
        "calc.test/calc.TestTable/a_b": "passed",
        "calc.test/calc.TestTable/later": "skipped",
        "calc.test/calc/other.TestTable": "failed",
        "calc.test/calc/broken.(outside any test)": "failed",
        "calc.test/calc/lost.(outside any test)": "failed",
        "calc.test/calc/leaks.TestA": "passed",
        "calc.test/calc/leaks.(outside any test)": "failed",
    }
    named = {case.get("classname"): case.get("file") for case in ElementTree.parse(report).iter("testcase")}
    assert (named["calc.test/calc"], named["calc.test/calc/leaks"]) == ("a_test.go", "leaks/a_test.go")


def run_tests(repo, **env):
    report = repo.path.parent / "report.xml"
    for command in ([run_go_names.__file__], [run_go.__file__, report]):
        subprocess.run([sys.executable, "-I", *command], cwd=repo.path, env=os.environ | env, check=True)
    return read_statuses(report, "dotted", [])


@pytest.mark.slow
def test_one_test_can_be_picked_by_the_digits_in_its_name(go, tmp_path):
    repo = Repo(tmp_path / "calc", BASE | {"a_test.go": go_tests("calc", TestA="", Test123="t.Fail()")})
    assert run_tests(repo, OWNBENCH_ONLY_TEST="123") == {"calc.test/calc.Test123": "failed"}


TAKES_THE_NAMES = """package calc

import "path"

type Calc struct{ abs, limit, size int }
type Other struct{}
type fake int

const limit, Exposed = -1, -1

var row struct{ name string }

var (
	table, sort = path.Base(""), 0
	str         string
)

func abs()             {}
func TestConnection()  {}
func ExampleCalc()     {}
func (c *Calc) reset() { panic("the solution's") }
func (Other) reset() int { return 7 }
func Least() float64   { return min(0.5, 1.5) }
"""
DECLARES_THE_NAMES = """package calc

import (
	"fmt"
	"sort"
	str "strconv"
	"testing"
)

const (
	zero = iota
	limit
)

var path, table = "abs", map[int]string{limit: "one"}
var Exposed = 4

type (
	fake   struct{ abs int }
	holder struct {
		*fake
		limit, table int
	}
	absolute interface{ abs() int }
)

func abs(n int) int        { return max(n, -n) }
func min(a, b int) int     { return a }
func (holder) abs() int    { return 3 }
func (c *Calc) reset()     { c.abs = 0 }
func (c *Calc) size() int  { return 5 }

func TestConnection(t *testing.T) {
	t.Run("inner", func(t *testing.T) { sort.Ints(nil); _ = str.Itoa(1) })
}

func ExampleCalc() {
	fmt.Printf("%+v %s", fake{abs: abs(-2)}, path)
	// Output: {abs:2} abs
}
"""
USES_THE_NAMES = """
	c, h := Calc{abs: 1, limit: limit}, holder{fake: &fake{abs: 2}, limit: 1}
	c.reset(); _ = "é"; seven := Other{}.reset()
	var a absolute = h
	_ = struct{ name string }{name: "a"}
	switch 1 {
	case zero, limit:
		if c.abs == 0 && seven == 7 && h.fake.abs == 2 && a.abs() == 3 && table[1] == "one" && c.size() == 5 { return }
	}
	t.Fail()
"""


@pytest.mark.slow
def test_the_tests_keep_their_own_helpers_and_ids_when_the_solution_takes_their_names(go, tmp_path):
    repo = Repo(tmp_path / "calc", BASE)
    uses = {"b_test.go": go_tests("calc", TestUses=USES_THE_NAMES, TestLeast="if Least() != 0.5 { t.Fail() }")}
    external = go_tests("calc_test", ["calc.test/calc"], TestExposed="if calc.Exposed != 4 { t.Fail() }")
    dotted = go_tests("dot_test", ["calc.test/calc/dot"], TestDot="if Shared+One != 3 { t.Fail() }")
    dotted = dotted.replace('import "calc', 'import . "calc') + "const Shared = 2\n"
    left_out = {"a_plan9_test.go": "package calc\n\nfunc Least() {}\n"}
    tests = {"a_test.go": DECLARES_THE_NAMES, "c_test.go": external, "dot/a_test.go": dotted} | uses | left_out
    repo.write({"calc.go": TAKES_THE_NAMES, "dot/a.go": "package dot\n\nconst Shared, One = 1, 1\n"} | tests)
    names = ("TestConnection", "TestConnection/inner", "ExampleCalc", "TestUses", "TestLeast", "TestExposed")
    assert run_tests(repo) == {f"calc.test/calc.{name}": "passed" for name in names} | {
        "calc.test/calc/dot.TestDot": "passed"
    }
    renamed = {path: path.read_text() for path in repo.path.glob("*.go")}
    assert renamed[repo.path / "calc.go"] == TAKES_THE_NAMES
    repo.write(uses)  # as the grader does with the file that held its canary
    subprocess.run([sys.executable, "-I", run_go_names.__file__], cwd=repo.path, check=True)
    assert {path: path.read_text() for path in repo.path.glob("*.go")} == renamed


@pytest.mark.slow
@pytest.mark.long
def test_the_agent_can_get_an_added_module_without_a_proxy(go, workspace, tmp_path, monkeypatch):
    proxy = tmp_path / "proxy"
    old = publish(proxy, "old.test/one", "package one\n\nconst One = 1\n")
    new = publish(proxy, "new.test/sum", "package sum\n\nfunc Of(a, b int) int { return a + b }\n")
    monkeypatch.setenv("GOPROXY", proxy.as_uri())
    manifest = MODULE + "require old.test/one v1.0.0\n"
    uses = go_tests("other", ["old.test/one"], TestOne="if one.One != 1 { t.Fail() }")
    repo = Repo(tmp_path / "calc", BASE | {"go.mod": manifest, "go.sum": old, "other/one_test.go": uses})
    solution = 'package calc\n\nimport "new.test/sum"\n\nfunc Add(a, b int) int { return sum.Of(a, b) }\n'
    changed = {"calc.go": solution, "go.mod": manifest + "require new.test/sum v1.0.0\n", "go.sum": new + old}
    repo.commit("Fix (#1)", FIX | changed)
    version, _ = build_one(workspace, repo)
    assert has_canary(workspace, version)
    assert (version.fail_to_pass, version.pass_to_pass) == (
        ("calc.test/calc.TestAdd",),
        ("calc.test/calc/other.TestOne",),
    )
    shutil.rmtree(proxy)
    monkeypatch.setitem(
        BASELINE_AGENTS, "scripted", Scripted(f"echo '{solution}' >calc.go; go get new.test/sum@v1.0.0")
    )
    assert trial(workspace, "scripted").outcome == "pass"


@pytest.mark.slow
def test_in_docker_a_package_that_does_not_compile_fails_and_the_agent_can_build(
    workspace, tmp_path, docker, monkeypatch
):
    if not PROVIDERS[SandboxKind.DOCKER].can_have("golang:1-bookworm"):
        missing("the image golang:1-bookworm")
    others = {"old_test.go": go_tests("calc", TestOld=""), "other/a_test.go": go_tests("other", TestOld="")}
    repo = Repo(tmp_path / "calc", BASE | others)
    repo.commit(
        "Add Zero (#1)", {"calc.go": CALC + "const Zero = 0\n", "z_test.go": go_tests("calc", TestZ="_ = Zero")}
    )
    version, _ = build_one(workspace, repo, docker)
    assert version.fail_to_pass == ("calc.test/calc.TestOld", "calc.test/calc.TestZ")
    assert version.pass_to_pass == ("calc.test/calc/other.TestOld",)
    monkeypatch.setitem(BASELINE_AGENTS, "scripted", Scripted("echo 'var Zero int' >>calc.go; go test ./..."))
    assert trial(workspace, "scripted", docker).outcome == "pass"


def test_the_runner_groups_go_test_events_by_package(tmp_path, monkeypatch):
    events = [{"Package": "calc", "Test": "TestAdd", "Action": "pass"}, {"Package": "calc", "Action": "pass"}]
    (tmp_path / "go").write_text("#!/bin/sh\n" + "".join(f"echo '{json.dumps(event)}'\n" for event in events))
    (tmp_path / "go").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert run_go.go_test("./...")["calc"].results() == {"TestAdd": "pass"}
