"""Whether a long run costs more for each trial, in time or in memory, than a short one.

Both run `oracle` and `nop` on the tasks of the sample repository, in the local sandbox, on a temporary Prefect server.
"""

import argparse
import contextlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from harness import BIN, seconds_for

from ownbench.warehouse import query
from ownbench.warehouse.workspace import Workspace

CONFIGS = ("oracle", "nop")
FIGURES = ("seconds a trial", "without start and end", "peak MB", "the server's peak MB")


def seconds_between_trials(workspace: Path) -> float:
    """In the newest run. Starting the command weighs less in a long run, and would hide a cost that grows."""
    newest = "FROM trials WHERE run_id = (SELECT arg_max(run_id, started_at) FROM runs)"
    with query.connect(Workspace.open(workspace)) as database:
        gap = database.sql(f"SELECT epoch(max(started_at) - min(started_at)) / (count(*) - 1) {newest}")
        return float(gap.fetchall()[0][0])


def measure(workspace: Path, repeats: int, trials: int) -> tuple[float, ...]:
    """The `FIGURES` of one run."""
    chosen = [f"--config={name}" for name in CONFIGS]
    command = [str(BIN / "ownbench"), "run", *chosen, f"-k{repeats}", "--sandbox=local", "--json"]
    started, own, server = time.perf_counter(), 0, 0
    with subprocess.Popen([*command, f"--workspace={workspace}"], stdout=subprocess.PIPE) as run:
        while run.poll() is None:
            with contextlib.suppress(psutil.Error):
                process = psutil.Process(run.pid)
                own = max(own, process.memory_info().rss)
                servers = (child for child in process.children() if "server_main" in str(child.cmdline()))
                server = max(server, sum(child.memory_info().rss for child in servers))
            time.sleep(0.5)
        scored = sum(row["trials"] for row in json.loads(run.communicate()[0]))
    if scored != trials:
        sys.exit(f"{scored} of {trials} trials were scored")
    return (time.perf_counter() - started) / trials, seconds_between_trials(workspace), own >> 20, server >> 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, nargs=2, default=(500, 5000), metavar=("FEW", "MANY"))
    wanted = parser.parse_args().trials
    with tempfile.TemporaryDirectory() as folder:
        workspace = Path(folder)
        seconds_for("ownbench", "try", "-k", 1, "--sandbox", "local", "--workspace", workspace)
        in_a_repeat = len(list((workspace / "tasks").iterdir())) * len(CONFIGS)
        sizes = [trials - trials % in_a_repeat for trials in wanted]
        few, many = (measure(workspace, trials // in_a_repeat, trials) for trials in sizes)
    print(f"{'':24}{sizes[0]:>10}{sizes[1]:>10}{'ratio':>8}")
    for label, short, long in zip(FIGURES, few, many, strict=True):
        print(f"{label:24}{short:10.3g}{long:10.3g}{long / short:8.2f}")


if __name__ == "__main__":
    main()
