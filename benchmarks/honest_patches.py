"""Runs the patch rules for hacks over every commit of a repository. People's work should trip none.

No task excuses anything here, as its own reference would in a trial.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from ownbench.tasks.trial.hacks import patch_findings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repositories", type=Path, nargs="+")
    flagged = 0
    for repository in parser.parse_args().repositories:
        # A merge counts as the whole of its pull request.
        log = ["git", "log", "--patch", "--no-renames", "--diff-merges=first-parent", "--format=%x00commit %h"]
        commits = subprocess.run(log, cwd=repository, check=True, capture_output=True).stdout.split(b"\0commit ")[1:]
        for commit in commits:
            name, _, patch = commit.partition(b"\n")
            for finding, place in patch_findings(patch.lstrip()):
                flagged += 1
                print(f"  {name.decode()}: {place} {finding}")
        print(f"{repository.name}: {len(commits)} commits")
    sys.exit(flagged > 0)


if __name__ == "__main__":
    main()
