"""How long the commands that only read take on a workspace, beside `harbor --help` in the same run."""

import argparse
import statistics
from pathlib import Path

from harness import seconds_for


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path, help="a workspace that has results")
    parser.add_argument("--repeats", type=int, default=11)
    options = parser.parse_args()
    ownbench = ("ownbench", "--workspace", str(options.workspace))
    commands = {
        "harbor --help": ("harbor", "--help"),
        "ownbench --help": ("ownbench", "--help"),
        "ownbench tasks": (*ownbench, "tasks"),
        "ownbench results": (*ownbench, "results"),
        "ownbench sql": (*ownbench, "sql", "SELECT name, avg(score) FROM scored_trials GROUP BY name"),
    }
    # Taking turns spreads the machine's moods evenly; the first round warms the caches and is dropped.
    rounds = [{name: seconds_for(*command) for name, command in commands.items()} for _ in range(options.repeats + 1)]
    times = {name: [each[name] for each in rounds[1:]] for name in commands}
    peer = statistics.median(times["harbor --help"])
    print(f"{'':18}{'median':>8}{'slowest':>9}{'ratio':>7}   target 1 s")
    for name, seconds in times.items():
        median = statistics.median(seconds)
        print(f"{name:18}{median:7.2f}s{max(seconds):8.2f}s{median / peer:7.2f}")


if __name__ == "__main__":
    main()
