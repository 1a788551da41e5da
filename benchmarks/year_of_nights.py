"""Measures a workspace's size after a year of nights, and the time to load one more night against a full load.

A night is 30 tasks, 4 configs and k = 5, with 20 calls in each trial. The records are generated.
"""

import argparse
import hashlib
import itertools
import random
import shutil
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
from harness import BIN
from warehouse_scale import measure

from ownbench.schemas.records import Call, Config, Manifest, RunEnd, TaskVersion, Trial
from ownbench.warehouse import store
from ownbench.warehouse.load import open_database
from ownbench.warehouse.load.compaction import FILES, compact_runs, write_parquet
from ownbench.warehouse.workspace import Workspace

TASKS, CONFIGS, K, CALLS = 30, 4, 5, 20
START = datetime(2025, 1, 1, tzinfo=UTC)
chance = random.Random(1)


def add_task(workspace: Workspace, number: int) -> TaskVersion:
    facts = {"task_id": f"shop-{number}", "task_digest": hashlib.sha256(bytes(number)).hexdigest(), "repo": "shop"}
    facts |= {"merge_commit": "a" * 40, "title": "Fix", "language": "python", "difficulty": "easy"}
    store.write(workspace, task := TaskVersion.model_validate(facts | {"pr": number + 1, "settings_digest": ""}))
    return task


def add_run(workspace: Workspace, tasks: list[TaskVersion], day: int) -> Manifest:
    configs = [
        {"name": f"c{n}", "harness": "command", "harness_version": "1", "sandbox": "docker"} for n in range(CONFIGS)
    ]
    run = Manifest(
        run_id=f"night-{day:04}",
        started_at=START + timedelta(days=day),
        k=K,
        workers=16,
        configs=tuple(map(Config.model_validate, configs)),
        tasks=tuple(task.ref for task in tasks),
        ownbench_version="0",
        harbor_version="0",
    )
    store.write(workspace, run)
    store.write(workspace, RunEnd(run_id=run.run_id, finished_at=run.started_at))
    return run


def add_trials(workspace: Workspace, run: Manifest) -> None:
    for task, config, repeat in itertools.product(run.tasks, run.configs, range(1, K + 1)):
        ids = {"run_id": run.run_id, "trial_id": f"{task.task_id}__{config.name}__r{repeat}a1__{run.run_id}"}
        place = {"config_id": config.config_id, "repeat": repeat, "attempt": 1, "started_at": run.started_at}
        outcome = chance.choice([{"outcome": "pass", "reward": 1}, {"outcome": "fail", "reward": 0}])
        trial = Trial.model_validate({**ids, **task.model_dump(), **place, **outcome, "cost_usd": chance.random()})
        journal = store.write(workspace, trial).with_name("calls.jsonl")
        for number in range(CALLS):
            usage = {"input_tokens": chance.randrange(10**5), "output_tokens": chance.randrange(10**3)}
            call = {"role": "agent", "requested_model": "m", "status": 200, "call_id": str(number)}
            amounts = {name: chance.random() for name in ("cost_usd", "ceiling_usd", "seconds")}
            store.append(journal, Call.model_validate({**ids, **usage, **call, **amounts}))


def copy_trials(workspace: Workspace, first: Manifest, run: Manifest) -> None:
    for name in FILES.values():
        frame = pl.read_parquet(workspace.run_folder(first.run_id) / name)
        frame = frame.with_columns(pl.col("run_id", "trial_id").str.replace(first.run_id, run.run_id))
        # Identical nights would compress far better than real ones do.
        frame = frame.with_columns(pl.col("^.*_usd$") * chance.random(), pl.col("^.*_tokens$") + chance.randrange(999))
        write_parquet(workspace.run_folder(run.run_id) / name, frame)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace.create(Path(folder))
        tasks = [add_task(workspace, number) for number in range(TASKS)]
        add_trials(workspace, first := add_run(workspace, tasks, 0))
        compact_runs(workspace)
        for attempt in workspace.run_folder(first.run_id).glob("*/"):
            shutil.rmtree(attempt)
        for day in range(1, 365):
            copy_trials(workspace, first, add_run(workspace, tasks, day))
        command = (BIN / "ownbench", "--workspace", folder)
        figures = {"load of everything": measure(*command, "load")}
        add_trials(workspace, add_run(workspace, tasks, 365))
        figures |= {"load of one more night": measure(*command, "load"), "results": measure(*command, "results")}
        with open_database(workspace) as database:
            counts = [database.table(name).count("*").fetchall()[0][0] for name in ("trials", "calls", "set_aside")]
        print("{:,} trials, {:,} calls, {} records set aside".format(*counts))
        for label, (seconds, megabytes) in figures.items():
            print(f"{label:24}{seconds:6.1f} s{megabytes:6} MB, {seconds / figures['load of everything'][0]:.2f}")
        for label, pattern in (("Parquet files", "runs/*/*.parquet"), ("the database", "generations/*.duckdb")):
            print(f"{label:24}{sum(path.stat().st_size for path in workspace.root.glob(pattern)) >> 20:6} MB")


if __name__ == "__main__":
    main()
