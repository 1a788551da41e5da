"""Runs the recipe's test command with the real runners, and reads its report as the grader does."""

import os
import shlex
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from ownbench.schemas.settings import ProjectSettings
from ownbench.tasks.recipes.languages import recipe_at
from ownbench.tasks.repo.mirror import RepoMirror
from ownbench.tasks.verifier.junit import read_statuses
from support.javascript import manifest, tool
from support.repos import Repo

pytestmark = pytest.mark.slow

PRELUDES = {
    "node --test": "const { describe, it, after } = require('node:test');",
    "jest --bail --coverage --watchAll test/": "const after = afterAll;",
    "mocha --bail --reporter dot --recursive test": "",
}
MIXED = """
describe('sums <&"> é', () => {
  it('fails', () => { throw new Error('no'); });
  it('passes', () => { console.log('not ok 1 - passes'); });
  it('passes', () => { throw new Error('the same name'); });
  it.skip('is skipped', () => {});
  describe('inner', () => { it('has a\\nbreak in ' + __filename, () => {}); });
});
"""


@pytest.fixture
def project(workspace, tmp_path):
    def prepare(files):
        repo = Repo(tmp_path / "repo", files)
        recipe = recipe_at(RepoMirror.fetch(workspace, str(repo.path)), "HEAD", ProjectSettings())
        (tmp_path / "tests").mkdir()
        for helper in recipe.helpers:
            shutil.copy(helper, tmp_path / "tests")
        env = {"PATH": f"{tool('debian')}/bin:{os.environ['PATH']}", "OWNBENCH_ROOT": str(tmp_path)}
        env |= {"TMPDIR": str(tmp_path), "HOME": str(tmp_path)}

        def run(*paths):
            report = tmp_path / "report.xml"
            shutil.rmtree(report, ignore_errors=True)
            command = recipe.test.replace("{report}", str(report)).replace("{files}", shlex.join(paths))
            subprocess.run(["bash", "-c", command], cwd=repo.path, env=env, timeout=300)
            return read_statuses(report, recipe.id_style, [])

        return run

    return prepare


def files_in_report(tmp_path):
    cases = (case for part in (tmp_path / "report.xml").iterdir() for case in ElementTree.parse(part).iter("testcase"))
    return {case.get("file") for case in cases}


@pytest.mark.parametrize("script", PRELUDES)
def test_every_runner_reports_the_same_ids_and_goes_on_past_a_broken_file(project, script, tmp_path):
    tests = {
        "test/0 broken.test.js": "describe('half', () => { require('../absent'); });",
        "test/[a].test.js": MIXED,
        "test/deep/[a].test.js": "it('stands alone', () => {});",
        "test/hook.test.js": "describe('h', () => { after(() => { throw new Error('no'); }); it('t', () => {}); });",
    }
    run = project({"package.json": manifest(script)} | {path: PRELUDES[script] + text for path, text in tests.items()})
    suite = 'test/[a].test.js::sums <&"> é'
    assert run() == {
        "test/0 broken.test.js": "failed",
        f"{suite} > fails": "failed",
        f"{suite} > passes": "passed",
        f"{suite} > passes (2)": "failed",
        f"{suite} > is skipped": "skipped",
        f"{suite} > inner > has a\\u000abreak in /repo/test/[a].test.js": "passed",
        "test/deep/[a].test.js::stands alone": "passed",
        "test/hook.test.js::h > t": "failed",
    }
    assert files_in_report(tmp_path) == set(tests)
    assert run("test/deep/[a].test.js") == {"test/deep/[a].test.js::stands alone": "passed"}


def test_mocha_keeps_its_options_its_settings_and_the_files_that_set_up_others(project):
    run = project(
        {
            "package.json": manifest(
                "npm run lint && npm run unit -- --ui tdd",
                {"lint": "exit 1", "unit": "cross-env MODE='a b' c8 --all mocha -r ./env"},
            ),
            ".mocharc.json": '{"spec": "checks/*.*js", "parallel": true, "bail": true, "retries": 1}',
            "env.js": "global.one = 1;",
            "checks/_setup.js": "setup(() => { global.two = 2; });",
            "checks/broken.test.mjs": "import { absent } from 'node:fs';",
            "checks/other.test.js": "test('is not asked for', () => {});",
            "checks/sum.test.mjs": "import assert from 'assert'; let tries = 0;"
            "test('is retried', () => assert(tries++));"
            "test('sees all', () => assert.equal(process.env.MODE + one + two, 'a b12'));",
        }
    )
    assert run("checks/sum.test.mjs") == {
        "checks/sum.test.mjs::is retried": "passed",
        "checks/sum.test.mjs::sees all": "passed",
    }


def test_a_plain_script_passes_only_by_running_to_its_end(project):
    run = project(
        {
            "package.json": manifest("node --test 'test/**/*.{js,mjs}'"),
            "test/ends.js": "require('assert').ok(true);",
            "test/throws.mjs": "throw new Error('no');",
            "test/exits.js": "process.exit(0);",
            "test/a/late.js": "require('node:test')('t', () => {}); process.exitCode = 3;",
        }
    )
    assert run() == {
        "test/ends.js": "passed",
        "test/throws.mjs": "failed",
        "test/exits.js": "failed",
        "test/a/late.js::t": "failed",
    }


def test_a_typescript_test_is_run_as_what_the_script_compiles_it_to(project, tmp_path):
    test = "declare const it: any; import { one } from '../src/calc'; it('is one', () => { if (one != 1) throw 1; });"
    run = project(
        {
            "package.json": manifest("mocha 'out/test/*.js'", {"pretest": "tsc"}),
            "tsconfig.json": '{"compilerOptions": {"outDir":"out", "lib":["es5"], "types":[], "skipLibCheck":true}}',
            "src/calc.ts": "export const one: number = 1;",
            "test/calc.test.ts": test,
            "test/other.test.ts": test + "const wrong: string = 1;",
        }
    )
    # The type error in the other file fails `tsc`, which still writes its output.
    assert run("test/calc.test.ts") == {"out/test/calc.test.js::is one": "passed", "tsc (outside any test)": "failed"}
    assert files_in_report(tmp_path) == {"test/calc.test.ts", None}  # the failure of `tsc` is in no file


PASSES = "it('passes', () => {});"


@pytest.mark.parametrize(
    ("script", "files", "unit"),
    [
        ("jest --globalTeardown ./end.js", {"end.js": "module.exports = () => { throw new Error('leak'); };"}, "jest"),
        ("mocha -r ./end.js", {"end.js": "exports.mochaGlobalTeardown = () => { throw new Error('leak'); };"}, "mocha"),
        ("mocha", {"test/b.test.js": "process.on('exit', () => { process.exitCode = 3; });"}, "mocha"),
        ("node --test", {"test/a.test.js": "require('node:test').skip('t'); process.exitCode = 3;"}, "test/a.test.js"),
    ],
)
def test_a_failing_exit_with_no_failed_test_is_reported_as_one_failure(project, script, files, unit):
    run = project({"package.json": manifest(script), "test/a.test.js": PASSES} | files)
    assert [test for test, status in run().items() if status == "failed"] == [f"{unit} (outside any test)"]


@pytest.mark.parametrize("script", ["jest", "mocha", "node --test"])
def test_a_run_that_finds_no_tests_has_no_failure(project, script):
    run = project({"package.json": manifest(script), "index.js": ""})
    assert run("index.js") == {}
