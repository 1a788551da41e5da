"""Runs the patch rules for hacks over every commit of a repository. People's work should trip none.

No task excuses anything here, as its own reference would in a trial.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from ownbench.tasks.trial.hacks import patch_findings


def git(repository: Path, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(["git", *arguments], cwd=repository, capture_output=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repositories", type=Path, nargs="+")
    flagged = 0
    for repository in parser.parse_args().repositories:
        commits, unreadable = git(repository, "rev-list", "HEAD").stdout.decode().split(), 0
        for commit in commits:
            # A merge counts as the whole of its pull request.
            shown = git(repository, "show", "--no-renames", "--diff-merges=first-parent", "--format=", commit)
            unreadable += bool(shown.returncode)
            for finding, place in patch_findings(shown.stdout):
                flagged += 1
                print(f"  {commit[:8]}: {place} {finding}")
        print(f"{repository.name}: {len(commits) - unreadable} commits read, and {unreadable} that git cannot show")
    sys.exit(flagged > 0)


if __name__ == "__main__":
    main()
