import subprocess
import sys

from ownbench.tasks.recipes.python import run_unittest
from ownbench.tasks.verifier.junit import read_statuses
from support.repos import unit_tests

PYTEST_FILE = """
import pytest

@pytest.mark.parametrize("text", ["a b", "[x]", "a::b", "1.5", "<&>", "é", "two\\nlines"])
def test_text(text): print("FAILED tests/v1.2/test_a.py::test_text")

class TestOuter:
    class TestInner:
        def test_nested(self): pass

@pytest.fixture
def broken():
    yield
    raise OSError

def test_teardown_fails(broken): pass
def test_fails(): print("PASSED tests/v1.2/test_a.py::test_fails"); assert False
def test_skips(): pytest.skip()
@pytest.mark.xfail
def test_xfails(): assert False
"""

UNITTEST_FILE = """
import unittest

class T(unittest.TestCase):
    def test_passes(self): pass
    def test_errs(self): raise OSError
    def test_skips(self): self.skipTest("no")
    @unittest.expectedFailure
    def test_xfails(self): assert False
    def test_one_subtest_fails(self):
        for number in (1, 2):
            with self.subTest(number): assert number == 1
"""


def test_pytest_s_ids_are_spelt_as_pytest_spells_them(repo):
    path = "tests/v1.2/test_a.py"
    repo.write({path: PYTEST_FILE, "pytest.ini": ""})

    def pytest(*arguments):
        command = [sys.executable, "-m", "pytest", "-q", path, *arguments]
        return subprocess.run(command, cwd=repo.path, capture_output=True, text=True, env={}).stdout

    pytest("--junitxml=report.xml")
    statuses = read_statuses(repo.path / "report.xml", "pytest", [path, "tests/v1.py"])
    assert sorted(statuses) == sorted(line for line in pytest("--collect-only").splitlines() if "::" in line)
    assert {test.removeprefix(f"{path}::"): status for test, status in statuses.items() if status != "passed"} == {
        "test_teardown_fails": "failed",
        "test_fails": "failed",
        "test_skips": "skipped",
        "test_xfails": "skipped",
    }


def test_unittest_s_results_are_reported_although_one_file_cannot_be_imported(repo):
    repo.write({"tests/__init__.py": "", "tests/test_a.py": "import absent", "tests/test_b.py": UNITTEST_FILE})
    command = [sys.executable, run_unittest.__file__, "report.xml", "--ignore=tests/test_same.py"]
    subprocess.run(command, cwd=repo.path, capture_output=True, check=True)
    assert read_statuses(repo.path / "report.xml", "dotted", []) == {
        "tests/test_a.py": "failed",
        "tests.test_b.T.test_passes": "passed",
        "tests.test_b.T.test_errs": "failed",
        "tests.test_b.T.test_skips": "skipped",
        "tests.test_b.T.test_xfails": "skipped",
        "tests.test_b.T.test_one_subtest_fails": "failed",
    }


def test_unittest_files_of_one_name_in_two_folders_both_run(repo):
    repo.write({f"tests/{folder}/test_x.py": unit_tests(test_x="pass") for folder in "ab"})
    subprocess.run([sys.executable, run_unittest.__file__, "report.xml"], cwd=repo.path, capture_output=True)
    statuses = read_statuses(repo.path / "report.xml", "dotted", [])
    assert statuses.keys() == {"tests.a.test_x.T.test_x", "tests.b.test_x.T.test_x", "tests.test_same.T.test_same"}


def test_a_report_that_is_cut_short_or_absent_is_no_report(tmp_path):
    (tmp_path / "cut.xml").write_text('<testsuite><testcase name="a"/><testc')
    assert read_statuses(tmp_path / "cut.xml", "dotted", []) is None
    assert read_statuses(tmp_path / "absent.xml", "dotted", []) is None
