"""Prints files and lists under a heading, truncated to a readable length."""

from collections.abc import Mapping, Sequence

from ownbench.cli import output
from ownbench.warehouse.analysis.format import counted

MAX_TESTS = 10
MAX_LINES = 200
LOG_LINES = 30


def print_text(label: str, text: str) -> None:
    output.heading(label)
    lines = text.rstrip().split("\n")
    for line in lines[:MAX_LINES]:
        style = {"+": "green", "-": "red"}.get(line[:1], "") if text.startswith("diff --git") else ""
        output.say(line.removesuffix("\r"), style)
    if len(lines) > MAX_LINES:
        output.say(f"... and {counted(len(lines) - MAX_LINES, 'more line')} (--json prints everything)", "dim")


def print_log_end(label: str, log: str) -> None:
    print_text(label, "\n".join(log.splitlines()[-LOG_LINES:]))


def print_tests(label: str, tests: Sequence[str]) -> None:
    output.heading(f"{label} ({len(tests)})")
    for test in tests[:MAX_TESTS]:
        output.say(f"  {test}")
    if len(tests) > MAX_TESTS:
        output.say(f"  ... and {len(tests) - MAX_TESTS} more (--json prints everything)", "dim")


def print_not_graded(reasons: Mapping[str, str]) -> None:
    if reasons:
        print_text(f"Not graded ({len(reasons)})", "\n".join(f"  {path}: {why}" for path, why in reasons.items()))
