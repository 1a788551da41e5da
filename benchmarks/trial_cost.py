"""What a trivial trial costs in ownbench and under stock `harbor run`, side by side.

Both solve the same task of the sample repository, one trial at a time, with the verifier in its own container and the
images already built. Harbor runs its oracle, and ownbench an agent that also makes a call through the gateway. It
needs Docker with Compose.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from harness import seconds_for
from scripted_agent import newest_run, scripted_workspace, trial_times

TARGET = 1 / 10


def measure(folder: Path, trials: int) -> dict[str, tuple[float, float]]:
    """For each measure, the seconds in ownbench and under stock Harbor."""

    def median(job: Path) -> float:
        return statistics.median(end - start for start, end in trial_times(job, trials))

    jobs = folder / "jobs"
    with scripted_workspace(folder, wait_seconds=0) as workspace:
        stock = ("run", "-p", workspace / "tasks", "--agent", "oracle", "--n-concurrent", 1, "--quiet", "-o", jobs)
        seconds_for("harbor", *stock, "--job-name", "warm-up")
        ours = seconds_for("ownbench", "run", "-k", trials, "--workers", 1, "--workspace", workspace)
        theirs = seconds_for("harbor", *stock, "--job-name", "measured", "--n-attempts", trials)
    return {
        "one trial (median)": (median(newest_run(workspace)), median(jobs / "measured")),
        "whole command, per trial": (ours / trials, theirs / trials),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10)
    trials = parser.parse_args().trials
    with tempfile.TemporaryDirectory() as folder:
        measures = measure(Path(folder), trials)
    print(f"{'':26}{'ownbench':>10}{'harbor run':>12}{'ratio':>8}   target {TARGET:.3f}")
    for name, (ours, theirs) in measures.items():
        print(f"{name:26}{ours:9.2f}s{theirs:11.2f}s{ours / theirs:8.3f}")


if __name__ == "__main__":
    main()
