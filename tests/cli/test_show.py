import json
import tomllib

import pytest

from ownbench.cli.show import show
from ownbench.schemas.records import Authoring, Call, ProbeResult, Review
from ownbench.tasks.task_folder import TaskFolder
from ownbench.warehouse import store
from support.records import add_task
from support.stages import ask

REPAIR = {"packages": ["libpq-dev"], "env": {"GREETING": 'a "b"'}}


@pytest.fixture
def shown(workspace, capsys):
    def run(name, *, as_json=False):
        show(name, as_json, workspace.root)
        printed = capsys.readouterr().out
        return json.loads(printed) if as_json else printed

    return run


def test_a_task_is_shown_with_all_that_a_person_needs_to_decide(workspace, shown):
    probes = [ProbeResult(probe="thin", passed=False, detail="It is too thin.")]
    task = add_task(workspace, "calc-1", probes=probes, warnings=["A submodule is empty."])
    folder = TaskFolder(workspace.task_folder(task.ref))
    for path in (folder.instruction, folder.environment / "Dockerfile", folder.hidden_tests, folder.reference):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"the text of {path.name}")
    (workspace.dataset / "calc-1").mkdir(parents=True)
    authoring = Authoring(
        **task.ref.model_dump(), settings_digest="", model="a/writer", notes=["It wrote tests."], repair={".": REPAIR}
    )
    review = Review(
        task=task.ref, model="a/judge", instruction_is_enough=False, other_solutions_pass=True, reasons="No format."
    )
    calls = [Call(role="author", task_id="calc-1", requested_model="a/b", cost_usd=usd) for usd in (0.25, 0.5, None)]
    for record in (authoring, review, *calls, Call(role="reviewer", task_id="calc-1", requested_model="a/b")):
        store.write(workspace, record)

    text = shown("calc-1")
    for expected in (
        *(f"the text of {name}" for name in ("instruction.md", "Dockerfile", "hidden.patch", "reference.patch")),
        f"edit its copy in {workspace.dataset / 'calc-1'}",
        str(workspace.root / "none.log"),
        "WARNS   thin: It is too thin.",
        "Author, a model (a/writer)\n- It wrote tests.",
        "Review by a model (a/judge): unfair",
        "author: 3 calls, $0.75, not counting 1 whose cost is unknown",
        "reviewer: 1 call, cost unknown",
    ):
        assert expected in text
    pasted = tomllib.loads(text[text.index("[[repo.") : text.index("Review by")])
    assert pasted["repo"]["calc"]["project"] == [{"path": ".", **REPAIR}]

    warnings = [line.removeprefix("warning: ") for line in text.splitlines() if line.startswith("warning: ")]
    assert warnings == [
        "A submodule is empty.",
        "It is too thin.",
        "The reviewer, a model (a/judge), finds that the instruction is not enough: No format.",
    ]
    assert shown("calc-1", as_json=True)["warnings"] == warnings
    assert ask(workspace, "SELECT review, warnings FROM tasks") == [{"review": "unfair", "warnings": warnings}]


def test_a_review_does_not_pass_to_an_edited_version(workspace, shown):
    seen = add_task(workspace, "calc-1")
    review = Review(task=seen.ref, model="a/judge", instruction_is_enough=True, other_solutions_pass=True, reasons="")
    store.write(workspace, review)
    add_task(workspace, "calc-1", revision=1, edit_digest="e" * 64)
    assert "Unreviewed: no model has seen this version" in shown("calc-1")
    assert ask(workspace, "SELECT review, reviewer_model FROM tasks ORDER BY is_current") == [
        {"review": "fair", "reviewer_model": "a/judge"},
        {"review": "unreviewed", "reviewer_model": None},
    ]
