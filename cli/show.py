"""`show`: everything about one task, trial or examined pull request."""

import json
import shlex
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from ownbench.cli import output
from ownbench.cli.options import DEFAULT_WORKSPACE, JsonOption, WorkspaceOption
from ownbench.schemas.records import Candidate, Status, TaskVersion, Validation
from ownbench.tasks.decisions import find_task
from ownbench.tasks.layout import AGENT_PATCH, TaskFolder
from ownbench.warehouse import query
from ownbench.warehouse.catalog import Catalog
from ownbench.warehouse.query import Row
from ownbench.warehouse.workspace import Workspace

MAX_TESTS = 10
MAX_LINES = 200
LOG_LINES = 30


def show(
    name: Annotated[str, typer.Argument(metavar="TASK|TRIAL")],
    as_json: JsonOption = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Show a task or a trial, or why a pull request became no task."""
    opened = Workspace.open(workspace)
    with query.connect(opened) as database:
        trials = query.rows(
            database,
            "SELECT trials.*, name, sandbox FROM trials JOIN configs USING (config_id) WHERE trial_id = ?",
            [name],
        )
    if trials:
        _show_trial(opened, trials[0], as_json=as_json)
        return
    catalog = Catalog.of(opened)
    rejected = {f"{c.repo}-{c.pr or c.merge_commit[:8]}": c for c in catalog.candidates.values() if not c.accepted}
    if name in rejected and name not in catalog.current:
        _show_candidate(name, rejected[name], as_json=as_json)
    else:
        _show_task(opened, catalog, find_task(catalog, name), as_json=as_json)


def _show_candidate(name: str, candidate: Candidate, *, as_json: bool) -> None:
    if as_json:
        output.document(candidate.model_dump())
    else:
        output.say(f"{name}: {candidate.title}", "bold")
        output.say(f"No task, since it {candidate.reason}. {candidate.detail}")
    output.next_step("`ownbench sql 'FROM funnel'` counts the reasons.")


def _show_task(workspace: Workspace, catalog: Catalog, task: TaskVersion, *, as_json: bool) -> None:
    folder = TaskFolder(workspace.task_folder(task.ref))
    status, decision = catalog.status(task.ref), catalog.decision(task.ref)
    validations = catalog.validations_of(task.ref)
    texts = {
        "instruction": _read(folder.instruction),
        "dockerfile": _read(folder.environment / "Dockerfile"),
        "hidden_tests": _read(folder.hidden_tests),
        "reference": _read(folder.reference),
    }
    if as_json:
        gates = [{"sandbox": found.sandbox, **gate.model_dump()} for found in validations for gate in found.gates]
        left_out = {test: why for found in validations for test, why in found.left_out.items()}
        facts = {"status": status, "reason": decision and decision.reason, "folder": folder.path}
        output.document(task.model_dump() | facts | texts | {"gates": gates, "left_out": left_out})
    else:
        output.say(f"{task.task_id}: {task.title}", "bold")
        because = f" ({decision.reason})" if decision and decision.reason else ""
        output.say(f"{status}{because}; {task.language}; {task.difficulty}; digest {task.task_digest[:12]}")
        output.say(f"Files: {folder.path}")
        for warning in task.warnings:
            output.say(f"warning: {warning}", "yellow")
        for label, text in texts.items():
            _print_text(label.replace("_", " ").capitalize(), text)
        _print_tests("Fail to pass", task.fail_to_pass)
        _print_tests("Pass to pass", task.pass_to_pass)
        for validation in validations:
            _print_gates(workspace, validation)
    again = f" --pr {task.pr}" if task.pr else ""
    advice = {
        Status.INVALID: f"mend ownbench.toml if need be, then `ownbench build --retry {task.repo}{again}`.",
        Status.APPROVED: f"`ownbench run` includes it, unless you `ownbench reject {task.task_id} --reason ...`.",
        Status.PENDING: f"`ownbench approve {task.task_id}`, or `ownbench reject {task.task_id} --reason ...`.",
    }
    output.next_step(advice.get(status, f"`ownbench approve {task.task_id}` brings it back."))


def _print_gates(workspace: Workspace, validation: Validation) -> None:
    output.heading(f"Gates in the {validation.sandbox} sandbox")
    for gate in validation.gates:
        output.say(f"{'passed' if gate.passed else 'FAILED'}  {gate.gate} ({gate.seconds:.0f} s): {gate.detail}")
        output.say(f"        {workspace.root / gate.log}", "dim")
    if failed := validation.failed_gate:
        _print_text("End of its log", "\n".join(_read(workspace.root / failed.log).splitlines()[-LOG_LINES:]))
    by_reason = defaultdict(list)
    for test, why in validation.left_out.items():
        by_reason[why].append(test)
    for why, tests in by_reason.items():
        _print_tests(f"Left out: {why}", tests)


def _show_trial(workspace: Workspace, trial: Row, *, as_json: bool) -> None:
    folder = workspace.run_folder(trial["run_id"]) / trial["trial_id"]
    patch = _read(folder / "artifacts" / AGENT_PATCH.lstrip("/"))
    stages = json.loads(_read(folder / "verifier" / "results.json") or "{}").get("stages", [])
    missed = [test for stage in stages for test in stage["missed"]]
    if as_json:
        output.document(trial | {"folder": folder, "patch": patch, "missed_tests": missed})
    else:
        output.say(f"{trial['trial_id']}: {trial['outcome']}", "bold")
        output.say(f"{trial['name']} on {trial['task_id']} in the {trial['sandbox']} sandbox")
        output.say(
            f"Repeat {trial['repeat']}, attempt {trial['attempt']}, started {trial['started_at']:%Y-%m-%d %H:%M} UTC"
        )
        output.say(f"Files: {folder}")
        if trial["error"]:
            output.say(f"error: {trial['error']}", "red")
        _print_text("Patch", patch or "(none)")
        if missed:
            _print_tests("Expected tests that did not pass", missed)
        if log := _read(folder / "verifier" / "test-stdout.txt"):
            _print_text("End of the verifier's log", "\n".join(log.splitlines()[-LOG_LINES:]))
    runs = shlex.quote(str(folder.parent.parent))
    output.next_step(f"`ownbench show {trial['task_id']}` shows its task, and `harbor view {runs}` browses the runs.")


def _print_text(label: str, text: str) -> None:
    output.heading(label)
    lines = text.rstrip().split("\n")
    for line in lines[:MAX_LINES]:
        style = {"+": "green", "-": "red"}.get(line[:1], "") if text.startswith("diff --git") else ""
        output.say(line.removesuffix("\r"), style)
    if len(lines) > MAX_LINES:
        output.say(f"... and {len(lines) - MAX_LINES} more lines; --json gives them all", "dim")


def _print_tests(label: str, tests: Sequence[str]) -> None:
    output.heading(f"{label} ({len(tests)})")
    for test in tests[:MAX_TESTS]:
        output.say(f"  {test}")
    if len(tests) > MAX_TESTS:
        output.say(f"  ... and {len(tests) - MAX_TESTS} more; --json gives them all", "dim")


def _read(path: Path) -> str:
    return path.read_bytes().decode(errors="replace") if path.is_file() else ""
