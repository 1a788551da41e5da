import re

import pytest

from ownbench.tasks.curation.decisions import decide
from ownbench.tasks.importing import import_path
from ownbench.web.report import write_report
from support.records import add_run, add_task
from support.secrets import hostile


@pytest.mark.slow
def test_the_report_leads_with_its_finding_and_a_mark_opens_its_trial(private, cli, page):
    cli("report")
    page.goto((private.root / "report.html").as_uri())
    assert page.inner_text("h1").startswith("No winner yet: dear scores 100.0%")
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


def report_of(workspace):
    write_report(workspace, workspace.report)
    return workspace.report.read_text()


@pytest.mark.slow
def test_a_tie_has_one_headline_and_the_cheaper_config_comes_first(workspace, cli):
    add_run(workspace, {name: {"t": "1", "u": "0"} for name in ("a-dear", "cheap")}, costs={"a-dear": 96, "cheap": 1})
    report = report_of(workspace)
    headline = re.search("<h1>(.*)</h1>", report)[1]
    assert headline.startswith("No winner yet: cheap scores 50.0%")
    assert headline.endswith("cheap costs $1.00 per task, and a-dear costs $96.00.")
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
