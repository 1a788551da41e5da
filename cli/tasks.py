"""The `tasks` command."""

from ownbench.api.reading import connected
from ownbench.cli import output
from ownbench.cli.options import DEFAULT_WORKSPACE, JsonOption, WorkspaceOption
from ownbench.schemas.records import Status
from ownbench.warehouse import query
from ownbench.warehouse.analysis.format import guard_share, regrade_advice
from ownbench.warehouse.workspace import Workspace

MAX_TITLE_CHARACTERS = 60


def tasks(as_json: JsonOption = False, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """List the current version of each task."""
    with connected(Workspace.open(workspace)) as database:
        # The lists of test ids can run to megabytes, and the table needs only their lengths.
        lists = "" if as_json else "REPLACE (len(fail_to_pass) AS fail_to_pass, len(pass_to_pass) AS pass_to_pass)"
        rows = query.rows(database, f"SELECT * {lists} FROM tasks WHERE is_current ORDER BY repo, pr DESC, task_id")
    if as_json:
        output.document(rows)
    elif rows:
        columns = ["task_id", "status", "difficulty", "fail_to_pass", "pass_to_pass"]
        output.table(
            [*columns, "guarded by", "warnings", "title"],
            (
                [
                    *("-" if row[name] is None else row[name] for name in columns),
                    guard_share(row["fail_to_pass"] + row["pass_to_pass"], row["suite_tests"]),
                    len(row["warnings"]),
                    _shorten(row["title"]),
                ]
                for row in rows
            ),
        )
    if outdated := [row["task_id"] for row in rows if row["is_outdated"] and row["status"] in ("pending", "approved")]:
        output.warn(regrade_advice(outdated))
    statuses = {row["status"]: row["task_id"] for row in reversed(rows)}
    if Status.PENDING in statuses:
        output.next_step(f"read one with `ownbench show {statuses[Status.PENDING]}`, then `ownbench approve --all`.")
    elif Status.APPROVED in statuses:
        output.next_step("`ownbench show TASK` shows a task, and `ownbench run` runs the approved ones.")
    else:
        output.next_step(
            "no task is ready. `ownbench build` makes tasks, and `ownbench sql 'FROM funnel'` says why others failed."
        )


def _shorten(title: str) -> str:
    return title if len(title) <= MAX_TITLE_CHARACTERS else title[: MAX_TITLE_CHARACTERS - 3] + "..."
