"""How many more trials 16 workers finish than one, with an agent that waits a minute for its model.

The time runs from the start of the first trial to the end of the last.
"""

import argparse
import tempfile
from pathlib import Path

from harness import seconds_for
from scripted_agent import newest_run, scripted_workspace, trial_times

WORKERS, WAIT_SECONDS, TARGET = 16, 60, 10


def trials_an_hour(workspace: Path, workers: int, trials: int) -> float:
    seconds_for("ownbench", "run", "-k", trials, "--workers", workers, "--workspace", workspace)
    starts, ends = zip(*trial_times(newest_run(workspace), trials), strict=True)
    return float(3600 * trials / (max(ends) - min(starts)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--each", type=int, default=2, help="trials for each worker")
    each = parser.parse_args().each
    with tempfile.TemporaryDirectory() as folder, scripted_workspace(Path(folder), WAIT_SECONDS) as workspace:
        one, many = (trials_an_hour(workspace, workers, each * workers) for workers in (1, WORKERS))
    print(f"trials an hour: {one:.0f} with one worker, {many:.0f} with {WORKERS}")
    print(f"ratio {many / one:.1f}, target {TARGET}")


if __name__ == "__main__":
    main()
