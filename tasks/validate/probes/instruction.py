"""The probes that only read a task's files."""

import re
from collections.abc import Iterator, Sequence

from ownbench.schemas.records import ProbeResult
from ownbench.tasks.code.change import ParsedChange
from ownbench.tasks.code.expected_strings import ExpectedString, new_expected_strings
from ownbench.tasks.code.instruction_length import content_words, statement_of, words_needed
from ownbench.tasks.code.interface import Interface, interface_of, module_name
from ownbench.tasks.code.solution_lines import SolutionLines
from ownbench.tasks.task_folder import ExpectedTests, TaskFolder

MAX_EXAMPLES = 3
MAX_EXAMPLE_CHARACTERS = 80


def probe_instruction(task: TaskFolder, expected: ExpectedTests) -> list[ProbeResult]:
    instruction = task.instruction.read_text(encoding="utf-8", errors="replace")
    sides = ParsedChange.of(task, [suite.project for suite in task.plan().suites])
    fix = SolutionLines.of(sides)
    # A test that passes without the reference needs nothing that the reference brings.
    tests = sides.tests(expected.fail_to_pass)
    return [
        says_enough(instruction, fix),
        keeps_the_fix_back(instruction, fix),
        gives_the_names(instruction, interface_of(sides, sides.with_all_that_compiles(tests)), sides),
        gives_the_messages(instruction, new_expected_strings(sides, tests)),
    ]


def says_enough(instruction: str, fix: SolutionLines) -> ProbeResult:
    found, needed = len(content_words(statement_of(instruction))), words_needed(fix.size)
    facts = f"{found} telling word(s) for a change of {fix.size} line(s)"
    fault = (
        f"The instruction is too thin to act on: it has {facts}, which calls for {needed}. Say in instruction.md "
        "what happens now and what should happen, or have an [author] in ownbench.toml write it."
    )
    return _result("says_enough", fault if found < needed else None, f"The instruction has {facts}.")


def keeps_the_fix_back(instruction: str, fix: SolutionLines) -> ProbeResult:
    quoted = fix.quoted_in(instruction)
    fault = (
        f"The instruction quotes {len(quoted)} line(s) of the reference: {_examples(quoted)}. Describe the behaviour "
        "in instruction.md instead."
    )
    return _result("keeps_the_fix_back", fault if quoted else None, "The instruction quotes no line of the reference.")


def gives_the_names(instruction: str, interface: Interface, sides: ParsedChange) -> ProbeResult:
    needed = list(dict.fromkeys(_needed_names(interface, sides)))
    missing = [name for name in needed if not re.search(rf"(?<!\w){re.escape(name)}(?!\w)", instruction)]
    fault = (
        f"The hidden tests need {len(missing)} new name(s) that the instruction does not give: {_examples(missing)}. "
        "Give them in instruction.md, or list those tests under ignored_tests in tests/plan.json."
    )
    fine = f"The hidden tests need {len(needed)} new name(s), and none is missing from the instruction."
    return _result("gives_the_names", fault if missing else None, fine)


def gives_the_messages(instruction: str, messages: Sequence[ExpectedString]) -> ProbeResult:
    missing = [message for message in messages if not message.is_given_by(instruction)]
    if not missing:
        fine = f"The hidden tests need {len(messages)} new exact text(s), and none is missing from the instruction."
        return _result("gives_the_messages", None, fine)
    texts = list(dict.fromkeys(message.example for message in missing))
    fault = (
        f"The hidden tests expect {len(texts)} exact text(s) that neither the instruction nor the base tree gives: "
        f"{_examples(texts)}, from {missing[0].path}. Give them in instruction.md, or list those tests under "
        "ignored_tests in tests/plan.json."
    )
    return _result("gives_the_messages", fault, "")


def _needed_names(interface: Interface, sides: ParsedChange) -> Iterator[str]:
    yield from map(module_name, interface.new_modules)
    for entry in interface.entries:
        found = entry.definition
        # The base shows what such a member is called, as when a new class overrides a method.
        is_conventional = bool(found.owner) and sides.base.holds(f".{found.name}")
        yield from (name for name in entry.names if not (is_conventional and name == found.name))
    yield from interface.undeclared_names


def _result(probe: str, fault: str | None, otherwise: str) -> ProbeResult:
    return ProbeResult(probe=probe, passed=fault is None, detail=fault or otherwise)


def _examples(texts: Sequence[str]) -> str:
    shown = (text if len(text) <= MAX_EXAMPLE_CHARACTERS else text[:MAX_EXAMPLE_CHARACTERS] + "…" for text in texts)
    return ", ".join(f"`{text}`" for text in list(shown)[:MAX_EXAMPLES]) + (" and more" if texts[MAX_EXAMPLES:] else "")
