"""Measures `import` and `results` on 100,000 and 1,000,000 trials, next to DuckDB averaging the same file."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
from harness import BIN

TRIALS = """
    SELECT 'config-' || i % 100 AS name, 'task-' || i // 500 AS task_id,
        (hash(i) % 100 < 30 + i % 100 // 2)::INTEGER AS reward, 0.1 + hash(i, 1) % 300 / 100 AS cost_usd,
        hash(i, 2) % 900 AS agent_seconds, TIMESTAMPTZ '2026-01-01' + to_seconds(i) AS started_at
    FROM range({}) AS trials(i)
"""


def measure(*command: object) -> tuple[float, int]:
    """Runs a command, and returns its time in seconds and its peak memory in megabytes."""
    started = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return time.perf_counter() - started, usage.ru_maxrss >> (20 if sys.platform == "darwin" else 10)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print("   trials  command   seconds      MB  ratio to duckdb")
    for count in (100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as scratch:
            table, workspace = Path(scratch, "trials.parquet"), ("--workspace", Path(scratch, "workspace"))
            duckdb.execute(f"COPY ({TRIALS.format(count)}) TO '{table}'")
            peer, _ = measure(BIN / "duckdb", "-c", f"SELECT name, avg(reward) FROM '{table}' GROUP BY name")
            for command, repeats in ((("import", table), 1), (("results",), 5)):
                seconds, memory = zip(
                    *(measure(BIN / "ownbench", *command, *workspace) for _ in range(repeats)), strict=True
                )
                usual = statistics.median(seconds)
                print(f"{count:9,}  {command[0]:8} {usual:8.2f} {max(memory):7} {usual / peer:8.1f}")


if __name__ == "__main__":
    main()
