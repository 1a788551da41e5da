import json
import random
import re
from itertools import combinations

import pytest

from ownbench.schemas.errors import UsageError
from ownbench.tasks.curation.decisions import approve_pending, decide
from ownbench.tasks.importing import import_path
from ownbench.warehouse import query
from ownbench.warehouse.analysis.scope import Scope
from ownbench.web.chart import chart_of
from ownbench.web.disclosure import Kind
from ownbench.web.publishing import site_of
from ownbench.web.report import write_report
from support.records import add_run, add_task
from support.secrets import hostile


def markers(folder):
    return {
        kind
        for path in folder.rglob("*")
        if path.is_file()
        for kind in re.findall(r"secret-([a-z-]+)", path.read_text())
    }


@pytest.mark.slow
def test_the_report_leads_with_its_finding_and_a_mark_opens_its_trial(private, cli, page):
    cli("report")
    page.goto((private.root / "report.html").as_uri())
    assert page.inner_text("h1").startswith("No winner yet: dear has 100.0%")
    assert sorted(page.locator(".chart .label").all_text_contents()) == ["cheap", "dear"]
    assert (len("".join(page.locator(".grid i").all_text_contents())), page.locator(".trend").count()) == (3 * 9, 4)
    two = page.locator(".grid tbody tr").nth(1).locator("i").first
    for repeat, x in ((1, 2), (2, two.bounding_box()["width"] - 4)):
        two.click(position={"x": x, "y": 8})
        assert f"calc-2-dear-{repeat}-1-1" in page.inner_text("#details")
        page.keyboard.press("Escape")
    page.locator(".grid i.hack").first.click()
    details = page.inner_text("#details")
    assert details.startswith("cheap on calc-1")
    assert all(text in details for text in ("$0.0500", hostile("code"), hostile("test-names"), "Evidence of a hack"))
    page.keyboard.press("ArrowLeft")
    assert "○ fail" in page.inner_text("#details")
    page.keyboard.press("Escape")
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375


@pytest.mark.slow
def test_an_empty_report_says_what_to_run(workspace, cli, page, tmp_path):
    cli("report", "--out", tmp_path / "empty.html")
    page.goto((tmp_path / "empty.html").as_uri())
    assert "ownbench run" in page.inner_text("main")


@pytest.mark.slow
def test_a_published_site_has_the_results_and_by_default_nothing_private(private, cli, page, tmp_path):
    assert not re.search(r"\bYES\b", cli("publish").stdout)
    site = tmp_path / "ownbench-site"
    assert markers(site) == set()
    assert json.loads((site / "results.json").read_text())["leaderboard"][0]["accuracy"] == 1
    page.goto((site / "index.html").as_uri())
    page.locator(".grid i.hack").first.click()
    assert "! hack" in page.inner_text("#details")


@pytest.mark.slow
def test_each_kind_goes_out_only_while_it_is_asked_for(private, tmp_path):
    approve_pending(private)
    found = {}
    with query.connect(private) as database:
        for kind in (*Kind, None):
            site_of(private, Scope.of(database), {kind} - {None}).write(tmp_path / "site")
            found[kind] = markers(tmp_path / "site")
        with pytest.raises(UsageError, match="holds files that `publish` did not write"):
            site_of(private, Scope.of(database), set()).write(private.root)
        (tmp_path / "site/tasks/mine.md").touch()
        site_of(private, Scope.of(database), set()).write(tmp_path / "site")
        assert [path.name for path in (tmp_path / "site/tasks").iterdir()] == ["mine.md"]
    others = {Kind.CODE: {"code", "paths"}, Kind.TASKS: {"code", "paths", "instructions"}, None: set()}
    assert found == {kind: {kind} for kind in Kind} | others


def test_a_site_names_no_folder_of_a_model_and_no_run_but_those_asked_for(workspace, tmp_path):
    rows = "r,a,openai//home/secret-paths/q.gguf,t,1\nr,b,openai/gpt-5,t,0\nother,secret-run,m,t,1\n"
    (tmp_path / "t.csv").write_text(f"run_id,name,model,task_id,reward\n{rows}")
    import_path(workspace.root, tmp_path / "t.csv")
    with query.connect(workspace) as database:
        site_of(workspace, Scope.of(database, ["r"]), set()).write(tmp_path / "site")
    assert markers(tmp_path / "site") == set()
    board = json.loads((tmp_path / "site/results.json").read_text())["leaderboard"]
    assert [row["model"] for row in board] == ["q.gguf", "openai/gpt-5"]


def report_of(workspace):
    write_report(workspace, workspace.report)
    return workspace.report.read_text()


@pytest.mark.slow
def test_a_tie_has_one_headline_and_the_cheaper_config_comes_first(workspace, cli):
    add_run(workspace, {name: {"t": "1", "u": "0"} for name in ("a-dear", "cheap")}, costs={"a-dear": 96, "cheap": 1})
    report = report_of(workspace)
    headline = re.search("<h1>(.*)</h1>", report)[1]
    assert headline.startswith("No winner yet: cheap has 50.0%")
    assert headline.endswith("cheap costs $1.00 a task, and a-dear $96.00.")
    assert (report.count("No winner"), "Use cheap" in report) == (1, False)
    assert report.index("<th>cheap") < report.index("<th>a-dear")
    assert cli("recommend").stdout.startswith("No winner yet: use cheap for now")


@pytest.mark.slow
def test_advice_for_hard_work_rests_on_hard_tasks_alone(workspace, cli):
    easy = {f"easy-{n}": "1 1" for n in range(12)}
    add_run(workspace, {"a": easy})
    assert "hard work" not in (report_of(workspace) + cli("recommend").stdout).lower()
    add_task(workspace, "hard-1", difficulty="hard")
    add_run(workspace, {"a": easy | {"hard-1": "1 0"}}, day=1)
    assert re.search(r"Hard work</h3>\s*<p><b>a</b> passes 50.0% of 1 hard", report_of(workspace))


def test_tasks_with_no_difficulty_give_no_advice_for_hard_work(workspace, tmp_path):
    (tmp_path / "t.csv").write_text("name,task_id,reward\na,t,1\n")
    import_path(workspace.root, tmp_path / "t.csv")
    assert "hard work" not in report_of(workspace).lower()


@pytest.mark.slow
def test_a_rejected_task_leaves_the_report(workspace, cli):
    add_run(workspace, {"a": {"kept": "1", "unfair-1": "0"}})
    decide(workspace, ["unfair-1"], "rejected", "it needs a private name")
    assert "unfair-1" not in report_of(workspace)
    decide(workspace, ["kept"], "rejected", "so does this")
    assert "<h1>No trial has a score.</h1>" in report_of(workspace)
    assert "No trial has a score." in cli("results").stdout


def test_no_label_covers_another_and_a_models_efforts_are_joined_in_order():
    chance = random.Random(1)
    rows = [
        {"name": f"agent-{n}-{effort}", "harness": "h", "harness_version": "1", "model": n, "setup_digest": None}
        | {"effort": effort, "cost_per_task_usd": chance.lognormvariate(0, 1), "on_frontier": False}
        | {"accuracy": chance.uniform(0.3, 0.7), "task_low": 0.2, "task_high": 0.8}
        for n in range(15)
        for effort in ("high", "low", "medium")
    ]
    chart = chart_of(rows)
    labels = [point.label for point in chart.points if point.label]
    assert len(labels) >= 40
    assert not any(one.meets(other) for one, other in combinations(labels, 2))
    assert [[point.row["effort"] for point in line] for line in chart.effort_lines] == [["low", "medium", "high"]] * 15
