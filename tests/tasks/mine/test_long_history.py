"""Tests mining on histories in which nearly every commit is rejected. benchmarks/long_history.py measures the time."""

import asyncio
import subprocess
import threading

import pytest

from ownbench.schemas.changes import Change
from ownbench.schemas.requests import BuildRequest, Selection
from ownbench.tasks.runtime.progress import ProgressReporter, cancelled
from ownbench.tasks.runtime.threads import in_thread_shielded
from ownbench.tasks.taskgen.from_pull_request import pull_request_jobs
from ownbench.tasks.taskgen.search import CandidateSearch
from support.github import listening
from support.repos import BASE, FIX, Repo, inside
from support.stages import ask, candidates, configure, mined

CRATE = {"Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\n', "src/lib.rs": "mod a;\n"}
NO_TESTS, NO_SOURCE = "changes no tests", "changes no source"


def add_commits(repo, commits):
    """Adds one commit for each mapping of files, with one git process. None removes a file."""
    script, parent = "", "from refs/heads/main^0\n"
    for number, files in enumerate(commits, start=100):
        message = f"Change (#{number})"
        script += f"commit refs/heads/main\ncommitter dev <dev@example.invalid> {1720000000 + number * 60} +0000\n"
        script += f"data {len(message)}\n{message}\n{parent}"
        for name, text in files.items():
            script += f"D {name}\n" if text is None else f"M 100644 inline {name}\ndata {len(text)}\n{text}\n"
        parent = ""
    repo.git("fast-import", "--quiet", stdin=script.encode())


def python_commits(count):
    kinds = ("calc.py", "tests/test_same.py", "README.md", "new{}.py", "test_beside.py")
    return [{kinds[n % 5].format(n): f"x = {n}\n"} for n in range(count)]


def rust(code=0, test=0):
    return f"fn f() {{\n    {code};\n}}\n\n#[cfg(test)]\nmod tests {{\n    #[test]\n    fn t() {{ {test}; }}\n}}\n"


def rust_commits(count):
    return [{"src/a.rs": rust((n + 2) // 2, (n + 1) // 2)} for n in range(count)]


def mining_results(workspace, repo):
    """Returns each commit's rejection reason or project folders, oldest first and without the first commit."""
    verdicts = [verdict for _, verdict in mined(workspace, repo, limit=None)][-2::-1]
    return [[it.path for it in v.projects] if isinstance(v, Change) else v.reason for v in verdicts]


@pytest.mark.parametrize(("start", "commits"), [(BASE, python_commits), (CRATE | {"src/a.rs": rust()}, rust_commits)])
def test_ruling_out_takes_no_git_process_for_each_commit(workspace, tmp_path, monkeypatch, start, commits):
    repo = Repo(tmp_path / "calc", start)
    add_commits(repo, commits(600))
    started, start_process = [], subprocess.Popen.__init__

    def counted(process, command, *arguments, **options):
        started.append(command)
        assert len(started) < 60
        start_process(process, command, *arguments, **options)

    monkeypatch.setattr(subprocess.Popen, "__init__", counted)
    found = mining_results(workspace, repo)
    assert (len(found), found[:2], set(found)) == (600, [NO_TESTS, NO_SOURCE], {NO_TESTS, NO_SOURCE})


def test_each_commit_is_judged_by_the_projects_that_it_had(workspace, tmp_path):
    def work(folder, suffix, n):
        return inside(folder, {f"a.{suffix}": f"{n}\n", f"tests/a.{suffix}": f"{n}\n"})

    repo = Repo(tmp_path / "calc", {"api/setup.py": "", "web/package.json": "{}"} | work("api", "py", 0))
    history = [
        ({"api/a.py": "1\n"}, NO_TESTS),
        (work("web", "js", 1), ["web"]),
        ({"web/a.js": None, "web/tests/a.js": None}, NO_SOURCE),
        ({"api/tests/a.py": "2\n", "api/README.md": ""}, NO_SOURCE),
        (work("web", "js", 2) | {"package.json": '{"workspaces": ["web"]}'}, ["."]),
        ({"tool.js": "1\n", "web/tests/a.js": "3\n"}, ["."]),
        ({"package.json": "{}"}, NO_SOURCE),
        ({"tool.js": "2\n", "web/tests/a.js": "4\n"}, NO_SOURCE),
        ({"api/setup.py": None}, NO_SOURCE),
        ({"api/a.py": "3\n"}, NO_SOURCE),
    ]
    add_commits(repo, [files for files, _ in history])
    assert mining_results(workspace, repo) == [expected for _, expected in history]


def test_rust_files_are_judged_by_what_changes_in_them(workspace, tmp_path):
    nested = "mod m {{\n    fn e() {{}}\n    #[test]\n    fn t() {{ {}; }}\n}}\n"
    nested += "#[test]\nfn u() {{ {}; }}\nfn f() {{ {}; }}\n"
    modules = "mod a;\nmod b;\n#[cfg(test)] // not shipped;\npub(crate) mod checks;\n"
    start = {"src/lib.rs": modules, "src/a.rs": rust(), "src/b.rs": nested.format(0, 0, 0)}
    repo = Repo(tmp_path / "calc", CRATE | start | {"src/checks/mod.rs": "mod deep;\n"})
    history = [
        ({"src/a.rs": rust(1, 0)}, NO_TESTS),
        ({"src/a.rs": rust(1, 1)}, NO_SOURCE),
        ({"src/a.rs": rust(2, 2)}, ["."]),
        ({"src/a.rs": rust(2, 2) + "fn after() {}\n"}, NO_TESTS),
        ({"src/a.rs": rust(2, 3) + "fn later() {}\n"}, ["."]),
        ({"src/a.rs": rust(3, 3).replace("#[cfg", "#[cfg(unix)]\n#[cfg")}, ["."]),
        ({"src/b.rs": nested.format(1, 0, 0)}, NO_SOURCE),
        ({"src/b.rs": nested.format(1, 1, 1)}, ["."]),
        ({"src/checks/deep.rs": "fn helper() {}\n"}, NO_SOURCE),
        ({"src/checks/deep.rs": "fn other() {}\n", "src/b.rs": nested.format(1, 1, 2)}, ["."]),
        ({"src/b.rs": None}, NO_TESTS),
    ]
    add_commits(repo, [files for files, _ in history])
    assert mining_results(workspace, repo) == [expected for _, expected in history]


def test_a_commit_with_a_missing_tree_does_not_affect_unrelated_commits(workspace, repo):
    repo.commit("Fix add (#1)", FIX)
    repo.commit("Docs (#2)", {"docs/a.md": "lost"})
    lost = repo.git("rev-parse", "HEAD:docs")
    repo.commit("Docs (#3)", {"docs/a.md": "kept"})
    repo.commit("Docs (#4)", {"docs/a.md": "newer"})
    (repo.path / ".git/objects" / lost[:2] / lost[2:]).unlink()
    assert mining_results(workspace, repo) == [["."], "cannot be split", "cannot be split", NO_SOURCE]


@pytest.fixture
def long(workspace, repo):
    repo.commit("Fix add (#1)", FIX)
    add_commits(repo, python_commits(300))
    configure(workspace, repo)
    return workspace


@pytest.mark.slow
def test_rejections_share_a_file_and_each_has_its_row(long):
    def record():
        (job,) = pull_request_jobs(long, [candidates(long, "calc", Selection())], BuildRequest())
        assert job.task_id == "calc-1"
        return list((long.root / "records/candidates").iterdir())

    def rows():
        return {row["reason"]: row["candidates"] for row in ask(long, "FROM funnel")}

    (file,) = record()
    assert (record(), rows()) == ([file], whole := {NO_SOURCE: 180, NO_TESTS: 120, "is a first commit": 1})

    file.write_bytes(file.read_bytes()[:1000])
    assert [row["record"] for row in ask(long, "FROM set_aside")] == [f"records/candidates/{file.name}"]
    assert (len(record()), rows()) == (2, whole)


def test_a_long_search_shows_its_progress_and_ends_when_it_is_cancelled(long):
    is_under_way, heard = threading.Event(), []

    class Recorder(ProgressReporter):
        def begin(self, label, total):
            heard.append((label, total))
            is_under_way.set()
            cancelled.get().wait(60)

        def advance(self, news):
            heard.append("advance")

        def end(self):
            heard.append("end")

    async def cancel():
        step = asyncio.create_task(in_thread_shielded(CandidateSearch(long, "calc", Selection()).next_round))
        await asyncio.to_thread(is_under_way.wait, 60)
        step.cancel()
        with pytest.raises(asyncio.CancelledError):
            await step

    with listening(Recorder()):
        asyncio.run(cancel())
    assert heard == [("Examining the history of calc", 202), "end"]
