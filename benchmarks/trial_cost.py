"""What a trivial trial costs in ownbench and under stock `harbor run`, side by side.

Both run the oracle on the same task of the sample repository, one trial at a time, with the verifier in its
own container and the images already built. It needs Docker with Compose.
"""

import argparse
import json
import statistics
import sys
import tempfile
from datetime import datetime
from pathlib import Path

from harness import seconds_for

TARGET = 1 / 5


def trial_seconds(job: Path, expected: int) -> float:
    """The median of Harbor's own timing, which both sides record in the same way."""
    results = [json.loads(path.read_bytes()) for path in job.glob("*/result.json")]
    sound = [
        result
        for result in results
        if result["reward_valid"]
        and result["verifier_result"]["rewards"]["reward"] == 1
        and result["verifier_environment_mode"] == "separate"
    ]
    if len(sound) != expected:
        sys.exit(f"only {len(sound)} of {expected} trials in {job} passed with a separate verifier")
    return statistics.median(
        (datetime.fromisoformat(result["finished_at"]) - datetime.fromisoformat(result["started_at"])).total_seconds()
        for result in sound
    )


def measure(folder: Path, trials: int) -> dict[str, tuple[float, float]]:
    """For each measure, the seconds in ownbench and under stock Harbor."""
    workspace, jobs = folder / "workspace", folder / "jobs"
    stock = ("run", "-p", workspace / "tasks", "--agent", "oracle", "--n-concurrent", 1, "--quiet", "--jobs-dir", jobs)
    try:
        seconds_for("ownbench", "try", "--limit", 1, "-k", 1, "--sandbox", "docker", "--workspace", workspace)
        seconds_for("harbor", *stock, "--job-name", "warm-up")
        ours = seconds_for(
            "ownbench", "run", "--config", "oracle", "-k", trials, "--workers", 1, "--workspace", workspace
        )
        theirs = seconds_for("harbor", *stock, "--job-name", "measured", "--n-attempts", trials)
    finally:
        seconds_for("ownbench", "clean", "--workspace", workspace)
    our_job = max((workspace / "runs").iterdir())
    return {
        "one trial (median)": (trial_seconds(our_job, trials), trial_seconds(jobs / "measured", trials)),
        "whole command, per trial": (ours / trials, theirs / trials),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10)
    with tempfile.TemporaryDirectory() as folder:
        measures = measure(Path(folder), parser.parse_args().trials)
    print(f"{'':26}{'ownbench':>10}{'harbor run':>12}{'ratio':>8}   target {TARGET:.2f}")
    for name, (ours, theirs) in measures.items():
        print(f"{name:26}{ours:9.2f}s{theirs:11.2f}s{ours / theirs:8.3f}")


if __name__ == "__main__":
    main()
