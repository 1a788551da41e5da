"""Times a command that runs a flow with nothing to do, beside the same command of another release of ownbench."""

import argparse
import statistics
import tempfile
from pathlib import Path

from harness import BIN, seconds_for

BUILD = ("build", "--limit", 1, "--sandbox", "local", "--workspace")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the `ownbench` program of the other release")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    programs = {"this release": str(BIN / "ownbench"), "the other": str(options.other.resolve())}
    with tempfile.TemporaryDirectory() as folder:
        workspaces = {name: Path(folder, str(number)) for number, name in enumerate(programs)}
        for name, program in programs.items():
            seconds_for(program, "try", "-k", 1, "--limit", 1, "--sandbox", "local", "--workspace", workspaces[name])
        rounds = [
            {name: seconds_for(program, *BUILD, workspaces[name]) for name, program in programs.items()}
            for _ in range(options.repeats)
        ]
    ours, theirs = (statistics.median(each[name] for each in rounds) for name in programs)
    print(f"this release {ours:.2f}s, the other {theirs:.2f}s, ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
