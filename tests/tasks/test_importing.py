import csv
import json
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from ownbench.schemas.errors import UsageError
from ownbench.tasks.importing import import_path
from ownbench.tasks.importing.report import PLACE, Report
from ownbench.tasks.importing.table import read_table
from ownbench.warehouse import query
from ownbench.warehouse.export import export_tables
from ownbench.warehouse.workspace import Workspace
from support.records import add_run
from support.stages import ask

HEADER = "name,task_id,reward,error,cost_usd,input_tokens,started_at\n"
CLEAN = HEADER + "a,007,1,,1234.5,12000,2026-03-14T09:30:00Z\na,007,,Boom,0.125,,2026-03-04T00:00:00Z\n"


@pytest.fixture
def read(tmp_path):
    def from_text(text):
        (tmp_path / "trials.csv").write_bytes(text.encode())
        report = Report("trials")
        return read_table(tmp_path / "trials.csv", report).drop(PLACE).rows(), report.unreadable

    return from_text


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeffOur trials, March\r\n\r\n" + CLEAN.replace("\n", "\r\n,,,\r\n"),
        "sep=;\nName;Task ID;REWARD;Error;Cost (USD);inputTokens;started-at\n"
        "a;007;1,0;;1.234,50;12.000;14.03.2026 09:30\na;007;;Boom;0,125;;04.03.2026\n",
        HEADER + ' a ,007,TRUE,N/A,"$1,234.50","12,000",3/14/2026 9:30 AM\na,007,NULL,Boom,$0.125,nan,3/4/2026\n',
        HEADER.replace(",", "\t")
        + "a\t007\t100%\t\t1.2345e3\t12000.0\t2026-03-14 10:30:00+01\na\t007\t\tBoom\t.125\t\t46085\n",
        HEADER + "a,007,pass,,1234.5,12000,1773480600\n" + HEADER + 'a,007,,Boom,0.125,,"March 4, 2026"\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, text):
    assert read(text) == (
        [
            ("a", "007", 1, None, 1234.5, 12000, datetime(2026, 3, 14, 9, 30, tzinfo=UTC)),
            ("a", "007", None, "Boom", 0.125, None, datetime(2026, 3, 4, tzinfo=UTC)),
        ],
        [],
    )


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (HEADER + "a,t,1,,,,03/04/2026\n", "`03/04/2026` in line 2 may have its day or its month first"),
        ("name;task_id;reward;cost_usd\na;t;1;1,234\n", "`1,234` in line 2 may have a decimal mark"),
        ("model,task_id,reward\n", "has no column name"),
        ("", "has no column name and no task_id"),
        ("name,task_id,reward,Reward\n", "two columns for reward"),
        (HEADER + 'a,"t,1\nb,t,1\n', "breaks off at line 3"),
    ],
)
def test_a_table_that_is_ambiguous_is_refused_with_the_cause(read, text, said):
    with pytest.raises(UsageError, match=said):
        read(text)


@pytest.mark.slow
def test_bad_rows_are_named_and_a_second_import_changes_nothing(workspace, tmp_path):
    bad = "a,t,good\na,t,7\n,t,1\na,t\na,t,1,,1,5,,,x\na,t,1,,,1.5\n"
    (table := tmp_path / "trials.csv").write_text(CLEAN + "a,007,1\na,007,1\na,007,0,AgentTimeoutError\n" + bad)
    report = import_path(workspace.root, table)
    assert (report.imported, sorted(int(line.split()[1][:-1]) for line in report.unreadable)) == (
        5,
        [7, 8, 9, 10, 11, 12],
    )
    before = ask(workspace, "FROM trials ORDER BY repeat")
    assert [trial["outcome"] for trial in before] == ["pass", "env_error", "pass", "pass", "timeout"]
    again = import_path(workspace.root, table)
    assert (again.imported, again.already_there, ask(workspace, "FROM trials ORDER BY repeat")) == (0, 5, before)

    table.write_text(CLEAN.replace(",1,", ",0,"))
    import_path(workspace.root, table)
    assert ask(workspace, "SELECT accuracy, trials FROM leaderboard") == [{"accuracy": 0, "trials": 1}]


@pytest.mark.parametrize(
    ("header", "first", "second", "accuracies", "refused"),
    [
        ("trial_id,", "1,a,t,1 2,a,u,1", "1,b,t,0 2,b,u,0 3,b,u,1", {"a": 1, "b": 0.25}, 0),
        ("trial_id,", "1,a,t,1", "1,a,t,1 2,a,u,0 1,b,t,0 2,b,u,0", {"a": 0.5, "b": 0}, 0),
        ("config_id,", "1,a,t,1", "1,b,t,0", {"a": 1, "b": 0}, 0),
        ("started_at,", "2026-03-02,a,t,0", "2026-03-02,a,t,1 2026-03-01,a,t,1", {"a": 1}, 0),
        ("run_id,", "r,a,t,0", "r,a,t,0 r,a,t,1", {"a": 0.5}, 0),
        ("run_id,", "r,a,t,0", "r,a,t,1", {"a": 0}, 1),
        ("run_id,trial_id,", "r,1,a,t,0", "r,1,a,t,1", {"a": 0}, 1),
        ("run_id,repeat,", "r,0,a,t,0", "r,0,a,t,0 r,1,a,t,1", {"a": 0.5}, 0),
    ],
)
@pytest.mark.slow
def test_a_second_table_loses_and_doubles_nothing(workspace, tmp_path, header, first, second, accuracies, refused):
    for rows in (first, second, second):
        (tmp_path / "t.csv").write_text("\n".join([f"{header}name,task_id,reward", *rows.split()]))
        report = import_path(workspace.root, tmp_path / "t.csv")
    assert (report.imported, len(report.unreadable)) == (0, refused)
    assert {row["name"]: row["accuracy"] for row in ask(workspace, "FROM leaderboard")} == accuracies


def test_a_count_follows_the_tables_decimal_mark(read):
    assert [row[3] for row in read("name,task_id,reward,output_tokens\na,t,1,850.000\na,t,1,1200.000")[0]] == [
        850,
        1200,
    ]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.slow
def test_an_export_gives_the_same_answers_elsewhere_and_its_text_stays_text(workspace, tmp_path, suffix):
    add_run(workspace, {"=cmd()": {"-t": "1 e0 h"}, "'+b": {"-t": "t 1 1"}}, costs={"=cmd()": 1.125})
    with query.connect(workspace) as database:
        export_tables(database, (), out := tmp_path / f"trials.{suffix}", None)
    if suffix == "csv":
        assert not [
            cell for row in csv.reader(out.read_text().splitlines()) for cell in row if cell[:1] in tuple("=+-@")
        ]
    assert import_path(workspace.root, out).imported == 0
    assert import_path(tmp_path / "other", out).unreadable == []
    assert ask(Workspace.open(tmp_path / "other"), "FROM leaderboard") == ask(workspace, "FROM leaderboard")


@pytest.mark.slow
def test_a_parquet_table_may_have_other_types(workspace, tmp_path):
    pl.DataFrame(
        {"name": ["a"], "task_id": [7], "reward": [True], "repeat": [0], "agent_seconds": [timedelta(seconds=90)]}
    ).write_parquet(tmp_path / "t.parquet")
    import_path(workspace.root, tmp_path / "t.parquet")
    assert ask(workspace, "SELECT task_id, outcome, repeat, agent_seconds FROM trials") == [
        {"task_id": "7", "outcome": "pass", "repeat": 1, "agent_seconds": 90}
    ]


@pytest.mark.slow
def test_a_harbor_job_is_read_loosely_and_may_grow(workspace, tmp_path):
    def add(name, reward, error=None, version="1.0"):
        result = {
            "id": name,
            "task_name": "terminal-bench/chess",
            "config": {"agent": {"model_name": "openai/gpt-5"}, "environment": {"type": "our-own"}},
            "agent_info": {"name": "ours", "version": version},
            "agent_result": {"cost_usd": 0.5, "rollout_details": {}},
            "verifier_result": None if reward is None else {"rewards": {"reward": reward}},
            "exception_info": error and {"exception_type": error},
            "started_at": "2026-01-30T02:21:35.484318",
        }
        (tmp_path / "jobs/night" / name).mkdir(parents=True)
        (tmp_path / "jobs/night" / name / "result.json").write_text(json.dumps(result))

    add("a", 1, "AgentTimeoutError")
    add("b", 0, "AgentTimeoutError")
    add("c", None, "AgentSetupTimeoutError", version="unknown")
    add("d", None)
    (tmp_path / "jobs/night/result.json").write_text('{"n_total_trials": 5}')
    assert import_path(workspace.root, tmp_path / "jobs").unreadable == [
        f"{tmp_path}/jobs/night/d/result.json: the trial has not ended"
    ]
    add("e", 0)
    assert import_path(workspace.root, tmp_path / "jobs/night").imported == 1
    assert [t["outcome"] for t in ask(workspace, "FROM trials ORDER BY repeat")] == [
        "pass",
        "timeout",
        "env_error",
        "fail",
    ]
    assert ask(workspace, "SELECT name, trials, sandbox FROM leaderboard") == [
        {"name": "ours-gpt-5", "trials": 3, "sandbox": "our-own"}
    ]


def write_harbor_task(folder, solve="echo 4 >answer"):
    files = {
        "instruction.md": "# Write 2 + 2 to `answer`",
        "task.toml": 'version = "1.0"\n[metadata]\ndifficulty = "Easy"\ntags = ["cli", "TypeScript"]\n',
        "environment/Dockerfile": "FROM python:3.12-slim-bookworm\nWORKDIR /app\n",
        "solution/solve.sh": f"#!/bin/bash\n{solve}\n",
        "tests/test.sh": "#!/bin/bash\ncat /app/answer | grep -c 4 >/logs/verifier/reward.txt\n",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_harbor_tasks_are_listed_once_and_one_that_is_not_whole_is_named(workspace, tmp_path):
    for name in ("sum", "linked", "bare"):
        write_harbor_task(tmp_path / "theirs" / name)
    (tmp_path / "theirs/linked/tests/secret").symlink_to(workspace.settings_file)
    (tmp_path / "theirs/bare/instruction.md").unlink()
    first, second = (import_path(workspace.root, tmp_path / "theirs") for _ in range(2))
    assert (first.imported, len(first.unreadable), second.imported, second.already_there) == (1, 2, 0, 1)
    assert ask(workspace, "SELECT task_id, status, language, difficulty FROM tasks") == [
        {"task_id": "sum", "status": "pending", "language": "javascript", "difficulty": "easy"}
    ]


@pytest.mark.slow
def test_an_imported_task_faces_the_gates_and_then_agents_race_on_it(workspace, docker, flow_cli, tmp_path):
    write_harbor_task(tmp_path / "theirs/sum")
    write_harbor_task(tmp_path / "theirs/wrong", solve="echo 5 >answer")
    import_path(workspace.root, tmp_path / "theirs")
    assert "wrong: failed passes_after: Its solution gets 0" in flow_cli("build").stderr
    flow_cli("approve", "--all")
    agents = {"right": "echo 4 >answer", "idle": "true"}
    workspace.settings_file.write_text(
        "".join(
            f'[[config]]\nname = "{name}"\nharness = "command"\ncommand = "{does}"\n' for name, does in agents.items()
        )
    )
    board = flow_cli.json("run", "--race", "-k", 2)
    assert [(row["name"], row["accuracy"], row["trials"]) for row in board] == [("right", 1, 2), ("idle", 0, 2)]
