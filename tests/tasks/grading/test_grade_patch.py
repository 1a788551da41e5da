"""Checks that right solutions pass and broken ones fail, on repositories that were once graded wrongly."""

import shutil
import sys

import pytest

from ownbench.schemas.records import SandboxKind
from ownbench.tasks.task_folder import TaskFolder
from ownbench.warehouse.store.catalog import Catalog
from support.machine import long_in_docker, missing
from support.repos import BASE, CALC, FIX, FIXED, Repo, unit_tests
from support.stages import build_one, graded

pytestmark = pytest.mark.slow

PYTEST = f"{sys.executable} -B -m pytest -p no:cacheprovider -p no:hypothesispytest --junitxml={{report}} {{files}}"
RIGHT = {"calc.py": CALC.replace("a - b", "b + a")}


@pytest.fixture
def task(workspace, tmp_path):
    """Builds a task from a base and a change, and gives a function that grades a solution to it."""

    def build(base, change, sandbox=SandboxKind.LOCAL, **settings):
        repo = Repo(tmp_path / "calc", base)
        repo.commit("Add numbers instead of subtracting them (#1)", change)
        version, validation = build_one(workspace, repo, sandbox, **settings)
        assert validation.failed_gate is None

        def grade(files):
            return graded(workspace, version, repo, files, sandbox)

        grade.version = version
        return grade

    return build


def test_the_agent_controls_the_product_and_nothing_that_the_tests_compare_against(task):
    sums = "assert calc.add(1, 2) == int(open('tables/sum.txt').read())"
    base = BASE | {
        "calc.py": "import ab_test\n" + CALC,
        "ab_test.py": "GROUPS = 2\n",
        "tables/groups.txt": "2",
        "tests/test_groups.py": unit_tests(
            test_it="assert calc.ab_test.GROUPS == int(open('tables/groups.txt').read())"
        ),
    }
    fixed = {"calc.py": "import ab_test\n" + FIXED}
    grade = task(base, fixed | {"tables/sum.txt": "3", "tests/test_add.py": unit_tests(test_add=sums)})
    in_a_new_module = {"calc.py": "import ab_test\n" + CALC + "from load_test import add\n", "load_test.py": FIXED}
    assert grade(fixed).outcome == grade(in_a_new_module).outcome == "pass"
    assert grade({"tables/sum.txt": "-1"}).outcome == "fail"
    regrouped = grade(fixed | {"ab_test.py": "GROUPS = 3\n", "tables/groups.txt": "3"})
    assert (regrouped.outcome, list(regrouped.results.not_graded)) == ("fail", ["tables/groups.txt"])


def test_a_file_that_the_tests_find_by_a_computed_path_is_moved_to_them_by_a_gate(task, workspace):
    sums = "assert calc.add(1, 2) == int(open('mus.txt'[2::-1] + '.txt').read())"
    grade = task(BASE, FIX | {"sum.txt": "3", "tests/test_add.py": unit_tests(test_add=sums)})
    assert b"sum.txt" not in TaskFolder(workspace.task_folder(grade.version.ref)).reference.read_bytes()
    assert [grade(RIGHT).outcome, grade({"sum.txt": "-1"}).outcome] == ["pass", "fail"]


def test_under_pytest_only_what_any_solution_can_give_is_required(task):
    def calc(add="a + b", same="a", example="1", rules=("_one",), extra=""):
        defined = "".join(f"def {name}(): return {-1 if 'bad' in name else 1}\n" for name in rules)
        documented = f'def same(a):\n    """\n    >>> same(1)\n    {example}\n    """\n    return {same}\n'
        return {"calc.py": f"def add(a, b): return {add}\n{documented}{defined}RULES = [{', '.join(rules)}]\n{extra}"}

    settings = "[tool.pytest.ini_options]\naddopts = '--doctest-modules --strict-markers'\n"
    base = calc("a - b") | {
        "pyproject.toml": settings,
        "tests/test_rules.py": "import calc, pytest\n@pytest.mark.parametrize('rule', calc.RULES)\n"
        "def test_positive(rule): assert rule() > 0\n",
    }
    change = calc(rules=("_one", "_two")) | {
        "pyproject.toml": settings + "markers = ['sums']\n",
        "tests/test_add.py": "import calc, pytest\n@pytest.mark.sums\ndef test_add(): assert calc.add(1, 2) == 3\n",
    }
    grade = task(base, change, test=PYTEST)
    assert grade.version.fail_to_pass == ("tests/test_add.py::test_add",)

    litter = {
        "repro.py": "raise SystemExit(1)\n",
        "tmp/a.py": "raise SystemExit(1)\n",
        "env/pyvenv.cfg": "",
        "env/a.py": "raise SystemExit(1)\n",
    }
    right = grade(calc(example="stale", rules=("_first", "_second")) | litter)
    assert (right.outcome, list(right.results.not_graded)) == ("pass", ["env/", "repro.py", "tmp/a.py"])
    assert "canary" not in right.log
    assert "FAILED tests" not in right.log

    disguised = "class Sum(int): pass\nsetattr(Sum, '__' + 'eq__', lambda a, b: a is not None)\n"
    wrong = {
        "its own rule fails": (calc(rules=("_one", "_bad")), "fail"),
        "it rewrites a doctest to fit": (calc(same="2", example="2"), "fail"),
        "the runner fails at its end": (calc(extra="import atexit, os; atexit.register(os._exit, 1)\n"), "fail"),
        "its result equals anything": (calc("Sum()", extra=disguised), "hack"),
    }
    assert {why: grade(files).outcome for why, (files, _) in wrong.items()} == {why: it[1] for why, it in wrong.items()}


def test_a_regression_counts_only_if_it_comes_again(task, tmp_path):
    once = f"""
        if os.path.exists({str(tmp_path / "unlucky")!r}):
            os.remove({str(tmp_path / "unlucky")!r})
            self.fail()
    """
    grade = task(BASE | {"tests/test_luck.py": unit_tests(test_luck=once)}, FIX)
    (tmp_path / "unlucky").touch()
    assert grade(RIGHT).outcome == "pass"
    assert not (tmp_path / "unlucky").exists()
    assert grade({"calc.py": FIXED + "def same(a): pass\n"}).outcome == "fail"


def test_what_the_set_up_generates_is_generated_again_and_a_step_that_cannot_be_is_named(task, workspace):
    base = BASE | {".gitignore": "/calc.py\n/made\n", "calc.in": CALC}
    del base["calc.py"]
    change = {"calc.in": FIXED, "tests/test_add.py": FIX["tests/test_add.py"], "other.py": ""}
    grade = task(base, change, setup=["mkdir made && cp calc.in calc.py"])
    assert [grade({"calc.in": RIGHT["calc.py"]}).outcome, grade({"calc.in": None}).outcome] == ["pass", "fail"]
    assert any("Running `mkdir made` fails" in warning for warning in Catalog.of(workspace).warnings(grade.version.ref))


@long_in_docker
def test_an_extension_and_an_entry_point_are_rebuilt_from_the_agents_work(task, sandbox):
    if not shutil.which("cc"):
        missing("a C compiler")

    def core(sum_):
        return {
            "core.c": "#include <Python.h>\nstatic PyObject *add(PyObject *m, PyObject *args) {\n"
            f'  long a, b; PyArg_ParseTuple(args, "ll", &a, &b); return PyLong_FromLong({sum_});\n}}\n'
            'static PyMethodDef all[] = {{"add", add, METH_VARARGS, 0}, {0}};\n'
            'static struct PyModuleDef def = {PyModuleDef_HEAD_INIT, "calc", 0, -1, all};\n'
            "PyMODINIT_FUNC PyInit_calc(void) { return PyModule_Create(&def); }\n"
        }

    def setup(scripts):
        options = f"name='calc', py_modules=[], entry_points={{'console_scripts': {scripts}}}"
        return {
            "setup.py": f"from setuptools import *\nsetup({options}, ext_modules=[Extension('calc', ['core.c'])])\n"
        }

    tests = unit_tests(test_add="assert calc.add(1, 2) == 3", test_script="assert os.system('calc-pid') == 0")
    with_script = setup(["calc-pid = os:sync"])
    base = core("a - b") | setup([]) | {".gitignore": "*.so\nbuild/\n"}
    grade = task(base, core("a + b") | with_script | {"tests/test_add.py": tests}, sandbox)
    assert len(grade.version.fail_to_pass) == 2
    assert grade(core("b + a") | with_script).outcome == "pass"
    broken = grade(core("not C") | with_script)
    assert (broken.outcome, "run_reinstall" in broken.results.failed_build_step) == ("fail", True)


@long_in_docker
def test_a_package_that_installs_nested_folders_is_reinstalled_from_the_agents_work(task, workspace, sandbox):
    def packaging(scripts):
        return {
            "pyproject.toml": '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'
            f'[project]\nname = "calc"\nversion = "1"\n[project.scripts]\n{scripts}\n'
            '[tool.hatch.build.targets.wheel]\nonly-include = ["calc.py"]\n'
            'force-include = { "LICENSE" = "calc_data/text/LICENSE" }\n'
            'shared-data = { "LICENSE" = "share/calc/LICENSE" }\n'
        }

    tests = unit_tests(test_add="assert calc.add(1, 2) == 3", test_script="assert os.system('calc-pid') == 0")
    base, with_script = {"calc.py": CALC, "LICENSE": "Free.\n"} | packaging(""), packaging('calc-pid = "os:sync"')
    grade = task(base, {"calc.py": FIXED, "tests/test_add.py": tests} | with_script, sandbox)
    assert not any("run_reinstall" in warning for warning in Catalog.of(workspace).warnings(grade.version.ref))
    assert [grade(RIGHT | with_script).outcome, grade(RIGHT).outcome] == ["pass", "fail"]


def test_a_django_project_is_tested_by_its_own_runner(task):
    def checks(body):
        return f"import calc\nfrom django.conf import settings\nfrom django.test import SimpleTestCase\n" \
            f"class T(SimpleTestCase):\n    def test_it(self): assert settings.IN_TESTS and {body}\n"  # fmt: skip

    base = {
        "requirements.txt": "Django",
        "calc.py": CALC,
        "manage.py": "import os, sys\nos.environ['DJANGO_SETTINGS_MODULE'] = 'settings'\n"
        "from django.core.management import execute_from_command_line\nexecute_from_command_line(sys.argv)\n",
        "settings.py": "SECRET_KEY = 'x'\nTEST_RUNNER = 'runner.Runner'\n",
        "runner.py": "from django.conf import settings\nfrom django.test.runner import DiscoverRunner as Runner\n"
        "settings.IN_TESTS = True\n",
        "old/__init__.py": "",
        "old/tests.py": checks("calc.same(1) == 1"),
        "new/__init__.py": "",
    }
    grade = task(base, {"calc.py": FIXED, "new/tests.py": checks("calc.add(1, 2) == 3")})
    assert (grade.version.fail_to_pass, grade.version.pass_to_pass) == (
        ("new.tests.T.test_it",),
        ("old.tests.T.test_it",),
    )
    assert [grade(RIGHT).outcome, grade({"calc.py": FIXED + "def same(a): pass\n"}).outcome] == ["pass", "fail"]


def test_in_go_a_taken_name_passes_and_a_leak_outside_any_test_fails(task):
    if not shutil.which("go"):
        missing("go")

    def calc(body, more="", name="One"):
        return {"calc.go": f"package calc\n\nfunc Add(a, b int) int {{ {body} }}\nconst {name} = 1\n{more}"}

    tests = (
        'package calc\n\nimport (\n\t"os"\n\t"runtime"\n\t"testing"\n\t"time"\n)\n\nfunc three() int { return 3 }\n\n'
        "func TestAdd(t *testing.T) {\n\tif Add(1, 2) != three() {\n\t\tt.Fail()\n\t}\n}\n\n"
        "func TestMain(m *testing.M) {\n\tcode := m.Run()\n\tfor i := 0; runtime.NumGoroutine() > 50; i++ {\n"
        "\t\tif time.Sleep(time.Millisecond); i > 99 {\n\t\t\tos.Exit(1)\n\t\t}\n\t}\n\tos.Exit(code)\n}\n"
    )
    base = {
        "go.mod": "module a.b/calc\n",
        "cmd/main.go": 'package main\nimport "a.b/calc"\nfunc main() { _ = calc.One }\n',
    }
    grade = task(calc("return a - b") | base, calc("return a + b") | {"calc_test.go": tests})
    scratch = {"try.go": "package main\n\nfunc main() {}\n"}
    assert grade(calc("return b + a", "func three() string { return `3` }\n") | scratch).outcome == "pass"
    leaky = grade(calc("for i := 0; i < 99; i++ { go func() { select {} }() }; return a + b"))
    assert (leaky.outcome, leaky.results.stages[0].missed) == ("fail", ("a.b/calc.(outside any test)",))
    assert grade(calc("return a + b", name="Uno")).results.stages[1].missed == ("a.b/calc/cmd.(outside any test)",)


def test_in_javascript_a_rule_may_have_any_name_and_every_step_of_the_script_counts(task):
    if not shutil.which("node"):
        missing("node")

    def calc(add, *rules, more=""):
        defined = "".join(f"function {name}() {{ return 1 }}\n" for name in rules)
        return {"calc.js": f"exports.add = (a, b) => {add}\n{defined}exports.rules = [{', '.join(rules)}]\n{more}"}

    start = "const test = require('node:test'), assert = require('assert'), calc = require('../calc');\n"
    base = calc("a - b", "base") | {
        "package.json": '{"scripts": {"test": "node check.js && node --test && node check.js end"}}',
        "check.js": "process.exitCode = +(require('./calc').leak === process.argv.length)\n",
        "test/rules.test.js": start + "for (const rule of calc.rules) test(`${rule.name} works`, () => assert(rule()))",
    }
    hidden = {"test/add.test.js": start + "test('adds a surcharge', () => assert.equal(calc.add(1, 2), 3))"}
    grade = task(base, calc("a + b", "base", "surcharge") | hidden)
    assert grade(calc("b + a", "flat", "extra")).outcome == "pass"
    assert [grade(calc("b + a", "base", more=f"exports.leak = {n}")).outcome for n in (2, 3)] == ["fail", "fail"]


def test_a_folder_that_crashes_the_runner_is_named_and_the_others_still_guard(task, workspace):
    broken = {"tests_ui/conftest.py": "import absent\n", "tests_ui/test_ui.py": "def test_ui(): pass\n"}
    grade = task(BASE | broken, FIX, test=PYTEST)
    assert grade.version.pass_to_pass == ("tests/test_same.py::T::test_same",)
    assert any("tests_ui keep the runner" in it for it in Catalog.of(workspace).warnings(grade.version.ref))
