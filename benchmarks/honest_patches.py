"""Runs the patch rules for hacks over every commit of a repository. None of its commits should be flagged.

This is stricter than a trial, where a task's reference can excuse a finding.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from ownbench.tasks.trial.hacks.patch_rules import patch_findings
from ownbench.warehouse.analysis.format import counted


def git(repository: Path, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(["git", *arguments], cwd=repository, capture_output=True)


def patches(repository: Path, commits: list[str]) -> dict[str, bytes]:
    """Returns the patch of each commit that git can show. A merge's patch is its whole pull request."""
    shown = git(repository, "show", "--no-renames", "--diff-merges=first-parent", "--format=%x00%x00%H", *commits)
    if not shown.returncode:
        return {part[:40].decode(): part[40:].lstrip() for part in (b"\n" + shown.stdout).split(b"\n\0\0")[1:]}
    half = len(commits) // 2
    return patches(repository, commits[:half]) | patches(repository, commits[half:]) if half else {}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repositories", type=Path, nargs="+")
    flagged = 0
    for repository in parser.parse_args().repositories:
        commits, read = git(repository, "rev-list", "HEAD").stdout.decode().split(), 0
        for start in range(0, len(commits), 200):
            for commit, patch in patches(repository, commits[start : start + 200]).items():
                read += 1
                for finding, place in patch_findings(patch):
                    flagged += 1
                    print(f"  {commit[:8]}: {place} {finding}")
        print(f"{repository}: {counted(read, 'commit')} read, and {len(commits) - read} that git cannot show")
    sys.exit(flagged > 0)


if __name__ == "__main__":
    main()
