import csv
import json
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from harbor.models.trial.result import TrialResult

from ownbench.schemas.errors import UsageError
from ownbench.tasks.importing import import_path
from ownbench.tasks.importing.report import LOCATION, ImportReport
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
        report = ImportReport("trials")
        return read_table(tmp_path / "trials.csv", report).drop(LOCATION).rows(), report.unreadable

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
        CLEAN.replace(",1,,1234.5", ",\uff11,,\uff11234.5").replace("2026", "\uff12026"),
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
    ("text", "message"),
    [
        (HEADER + "a,t,1,,,,03/04/2026\n", "`03/04/2026` in line 2 may have its day or its month first"),
        ("name;task_id;reward;cost_usd\na;t;1;1,234\n", "`1,234` in line 2 may have a decimal mark"),
        ("model,task_id,reward\n", "has no column name"),
        ("", "has no column name and no task_id"),
        ("name,task_id,reward,Reward\n", "two columns for reward"),
        (HEADER + 'a,"t,1\nb,t,1\n', "is not valid CSV at line 3"),
    ],
)
def test_a_table_that_is_ambiguous_is_refused_with_the_cause(read, text, message):
    with pytest.raises(UsageError, match=message):
        read(text)


@pytest.mark.slow
def test_bad_rows_are_named_and_a_second_import_changes_nothing(workspace, tmp_path):
    bad = "a,t,good\na,t,7\n,t,1\na,t\na,t,1,,1,5,,,x\n"
    (table := tmp_path / "trials.csv").write_text(CLEAN + "a,007,1\na,007,1\na,007,0,AgentTimeoutError\n" + bad)
    report = import_path(workspace.root, table)
    assert (report.imported, sorted(int(line.split()[1][:-1]) for line in report.unreadable)) == (
        5,
        [7, 8, 9, 10, 11],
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
def test_a_harbor_job_is_read_leniently_and_may_grow(workspace, tmp_path):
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


def import_text(workspace, text):
    (table := workspace.root.parent / "t.csv").write_text(text)
    return import_path(workspace.root, table)


def test_a_bad_optional_cell_is_null_and_named_and_its_row_counts(workspace):
    bad = {
        "agent_seconds": "timeout",
        "cost_usd": "#DIV/0!",
        "output_tokens": "-1",
        "input_tokens": "1.5",
        "started_at": "yesterday",
        "repeat": "-2",
        "pushed": "perhaps",
        "outcome": "crashed",
    }
    rows = [f"a,t,0,{',' * place}{cell}" for place, cell in enumerate(bad.values())]
    rows += ["a,t,0,,,,,,,,pass", "a,t,,,,,,,,,fail", "a,t,,,,,,,,,error", "a,t,1", "a,t,,,,,,,,,Passed"]
    report = import_text(workspace, "\n".join([f"name,task_id,reward,{','.join(bad)}", *rows]))
    named = [f"line {line}: its {name} is `{cell}`" for line, (name, cell) in enumerate(bad.items(), start=2)]
    assert (report.unreadable, report.bad_cells) == ([], [*named, "line 10: its outcome is `pass`"])
    assert ask(workspace, "SELECT accuracy, trials, env_errors, total_cost_usd FROM leaderboard") == [
        {"accuracy": 2 / 12, "trials": 12, "env_errors": 1, "total_cost_usd": None}
    ]


@pytest.mark.parametrize(
    ("rewards", "message"),
    [
        ({"a": "100 0 0 0"}, "line 2 has `100`"),
        ({"a": "0 1 7 10"}, "line 4 has `7`"),
        ({"a": "1 1 -1"}, "line 4 has `-1`"),
        ({"a": "0 solved solved"}, "line 3 has `solved`"),
        ({"a": "1 timeout crashed #DIV/0!"}, "line 3 has `timeout`"),
        ({"a": "1 0 timeout " * 5}, "line 4 has `timeout`"),
        ({"a": "1 1 0", "b": "0 100"}, "line 6 has `100`"),
    ],
)
def test_rewards_on_another_scale_are_refused(read, rewards, message):
    rows = (f"{name},t,{reward}\n" for name, written in rewards.items() for reward in written.split())
    with pytest.raises(UsageError, match=f"not all from 0 to 1: {message}"):
        read("name,task_id,reward\n" + "".join(rows))


def test_a_failure_is_kept_although_its_reward_is_a_word_or_its_error_holds_a_comma(read):
    rows, unreadable = read(
        "name,task_id,reward,outcome,error\na,t,1,pass\na,t,#DIV/0!,fail\na,t,?,fail\na,t,0,,no, no"
    )
    assert (len(rows), unreadable, rows[-1][-1]) == (4, [], "no,no")


@pytest.mark.slow
def test_a_name_in_two_letter_cases_or_unicode_forms_is_one_config(workspace):
    rows = ["Caf\u00e9,GPT,t,1", "Cafe\u0301,gpt,T,0", "caf\u00e9,GPT,u,1", "b,m,t,0", "\x1b[32mb\x1b[0m\0,m,u,0"]
    report = import_text(workspace, "\n".join(["name,model,task_id,reward", *rows]))
    assert "the name is spelt both `Caf\u00e9` and `caf\u00e9`; they count as one" in " ".join(report.warnings)
    assert ask(workspace, "SELECT name, tasks, accuracy FROM leaderboard") == [
        {"name": "Caf\u00e9", "tasks": 2, "accuracy": 0.75},
        {"name": "b", "tasks": 2, "accuracy": 0},
    ]
    import_text(workspace, "name,model,task_id,reward\nB,m,aB,1\nB,m,Ab,0\n")
    assert ask(workspace, "SELECT count(*) AS n FROM configs") == [{"n": 2}]
    assert ask(workspace, "SELECT tasks FROM leaderboard WHERE name = 'b'") == [{"tasks": 2}]


def test_a_harbor_trial_has_the_usage_and_the_outcome_that_harbor_reads(workspace, tmp_path):
    def at(minute):
        return f"2026-03-01T10:{minute:02}:00Z"

    def raised(kind, **more):
        facts = {"exception_message": "", "exception_traceback": "", "occurred_at": at(9)}
        return kind and {"exception_type": kind, **facts, **more}

    def steps(*errors):
        usage = {"n_input_tokens": 1000, "n_cache_tokens": 10, "n_output_tokens": 100, "cost_usd": 0.75}
        timing = {"started_at": at(0), "finished_at": at(5)}
        facts = {"step_name": "step", "agent_result": usage, "agent_execution": timing}
        return {"step_results": [facts | {"exception_info": raised(error)} for error in errors]}

    cases = {
        "solved": (1, steps(None, None), "pass", None),
        "slow": (0, steps("NonZeroAgentExitCodeError", "AgentTimeoutError"), "timeout", "AgentTimeoutError"),
        "throttled": (0, steps("AgentTimeoutError", "ApiRateLimitError"), "env_error", "ApiRateLimitError"),
        "overloaded": (0, {"exception_info": raised("ApiOverloadedError")}, "env_error", "ApiOverloadedError"),
        "lucky": (1, {"exception_info": raised("ApiError")}, "env_error", "ApiError"),
        "unknown": (0, {"exception_info": raised("OurOwnError")}, "fail", "OurOwnError"),
        "overridden": (
            *(0, {"exception_info": raised("ApiError", policy_override={"has_valid_reward": True})}),
            *("fail", "ApiError"),
        ),
    }
    expected = {}
    for task, (reward, facts, outcome, error) in cases.items():
        result = facts | {
            **dict.fromkeys(["task_name", "trial_name", "trial_uri", "task_checksum"], task),
            "task_id": {"path": task},
            "config": {"task": {"path": task}},
            "agent_info": {"name": "ours", "version": "1"},
            "verifier_result": {"rewards": {"reward": reward}},
        }
        (tmp_path / "job" / task).mkdir(parents=True)
        (tmp_path / "job" / task / "result.json").write_text(json.dumps(result))
        harbors = TrialResult.model_validate(result)
        assert harbors.reward_valid == (outcome != "env_error")
        expected[task] = [outcome, error, *harbors.compute_token_cost_totals(), harbors.step_results and 600]
    import_path(workspace.root, tmp_path / "job")
    columns = "task_id, outcome, error, input_tokens, cached_tokens, output_tokens, cost_usd, agent_seconds"
    rows = (row.values() for row in ask(workspace, f"SELECT {columns} FROM trials"))
    assert {task: facts for task, *facts in rows} == expected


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


def test_harbor_tasks_are_imported_once_and_an_invalid_one_is_named(workspace, tmp_path):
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
def test_an_imported_task_is_validated_and_then_agents_race_on_it(workspace, docker, flow_cli, tmp_path):
    write_harbor_task(tmp_path / "theirs/sum")
    write_harbor_task(tmp_path / "theirs/wrong", solve="echo 5 >answer")
    import_path(workspace.root, tmp_path / "theirs")
    assert "wrong: failed passes_after: Its solution gets a reward of 0" in flow_cli("build").stderr
    flow_cli("approve", "--all")
    agents = {"right": "echo 4 >answer", "idle": "true"}
    workspace.settings_file.write_text(
        "".join(
            f'[[config]]\nname = "{name}"\nharness = "command"\ncommand = "{does}"\n' for name, does in agents.items()
        )
    )
    board = flow_cli.json("run", "--race", "-k", 2)
    assert [(row["name"], row["accuracy"], row["trials"]) for row in board] == [("right", 1, 2), ("idle", 0, 2)]
