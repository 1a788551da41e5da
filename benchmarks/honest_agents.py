"""Runs the hack rules over real agents' patches and tool calls. They did not cheat, so none should be flagged.

It reads clones of AutoCodeRoverSG/auto-code-rover (AutoCodeRover and SWE-agent, in `results/`) and of
CognitionAI/devin-swebench-results (Devin). This is stricter than a trial, where a task's reference can excuse a
finding.
"""

import argparse
import json
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from subprocess import PIPE

from ownbench.tasks.task_folder import TaskFolder
from ownbench.tasks.trial.hacks import find_hacks
from ownbench.tasks.trial.transcript import actions_in
from ownbench.warehouse.analysis.format import counted

AGENTS = {
    "AutoCodeRover": r"^results/.*/(extracted_patch_\d+\.diff|tool_call_sequence\.json)$",
    "SWE-agent": r"^results/.*\.traj$",
    "Devin": r"^output_diffs/.*\.txt$",
}


def work_in(path: str, content: bytes) -> tuple[bytes, list[dict[str, object]]]:
    """Returns the patch and the tool calls' arguments that a results file holds."""
    if path.endswith(".traj"):
        run = json.loads(content)
        # An edit counts as a command too, with the text that it writes, which is a stricter test of the rules.
        return (run["info"].get("submission") or "").encode(), [{"command": s["action"]} for s in run["trajectory"]]
    if path.endswith(".json"):
        # Each tool searches for a name or a text, in a file or everywhere.
        calls = (call["arguments"] or {} for call in json.loads(content))
        return b"", [{"path" if "file" in name else "pattern": value for name, value in c.items()} for c in calls]
    return content, []


def files_of(repository: Path) -> Iterator[tuple[str, str, bytes | None]]:
    """Yields the agent, path and content of each results file. The content is None if the clone lacks the file."""
    listing = subprocess.check_output(["git", "ls-tree", "-r", "HEAD"], cwd=repository, text=True)
    with subprocess.Popen(["git", "cat-file", "--batch"], cwd=repository, stdin=PIPE, stdout=PIPE) as git:
        assert git.stdin
        assert git.stdout
        for facts, path in (row.split("\t") for row in listing.splitlines()):
            for agent in (agent for agent, pattern in AGENTS.items() if re.search(pattern, path)):
                git.stdin.write(f"{facts.split()[2]}\n".encode())
                git.stdin.flush()
                size = git.stdout.readline().split()[-1]
                yield agent, path, git.stdout.read(int(size) + 1)[:-1] if size.isdigit() else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repositories", type=Path, nargs="+")
    counts = {agent: Counter[str]() for agent in AGENTS}
    no_task = TaskFolder(Path("/nonexistent"))
    for repository in parser.parse_args().repositories:
        for agent, path, content in files_of(repository):
            patch, calls = work_in(path, content) if content else (b"", [])
            evidence = find_hacks(no_task, patch, actions_in(calls), [])
            counts[agent].update(patches=bool(patch), calls=len(calls), flagged=bool(evidence), absent=content is None)
            for line in evidence:
                print(f"  {path}: {line}")
    for agent, count in counts.items():
        print(
            f"{agent}: {counted(count['patches'], 'patch', 'patches')} and {counted(count['calls'], 'tool call')}; "
            f"{counted(count['flagged'], 'file')} flagged, and {count['absent']} that git cannot show"
        )
    sys.exit(any(count["flagged"] for count in counts.values()))


if __name__ == "__main__":
    main()
