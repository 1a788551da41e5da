"""Finds the test files that execute the files which the reference changes.

Each function in those files is made to fail as it is entered, and the tests that then fail are the ones that call
one. That needs no coverage tool, and works with any runner.
"""

import posixpath

from ownbench.tasks.code.changed_files import changed_files
from ownbench.tasks.code.syntax import Source
from ownbench.tasks.runtime.threads import in_thread
from ownbench.tasks.task_folder import RunnerCall
from ownbench.tasks.validate.classify import CallReport
from ownbench.tasks.validate.sandbox_runner import SandboxRunner
from ownbench.tasks.verifier.junit import FAILED

# Fails only inside a test, or a decorator that runs on import would fail every test. `except Exception` misses it.
_IN_PYTHON = (
    b"(_ for _ in ()).throw(SystemExit(3)) if 'PYTEST_CURRENT_TEST' in __import__('os').environ or any("
    b"frame.f_code.co_filename.endswith('unittest/case.py') for frame, _ in __import__('traceback').walk_stack(None)"
    b") else None"
)
_IN_BRACES = {".go": b' panic("executed");', ".rs": b' if true { panic!("executed"); }'}
_IN_JAVASCRIPT = b' throw new Error("executed");'


async def affected_files(runner: SandboxRunner, call: RunnerCall) -> tuple[tuple[str, ...], CallReport] | None:
    """Returns the test files that execute the changed code, and a report that lists the tests of all other files.

    Returns None if that cannot be determined, as for a change to data alone.
    """
    sources = [file.after for file in await in_thread(changed_files, runner.task) if file.in_reference]
    failing = {source.path: made for source in sources if (made := failing_on_entry(source)) != source.content}
    if not failing:
        return None
    runner.log.append("#### With every function in the changed files made to fail, in a fresh sandbox\n")
    (run,) = await runner.measure(await runner.solution_with(failing), [call])
    listing = run
    # A failure in no file, such as that of a whole Go package, hides tests that only a normal run can list.
    if any(status == FAILED and test not in run.files for test, status in (run.statuses or {}).items()):
        (listing,) = await runner.run_tests([call], solved=True)
    files = {file for test, file in listing.files.items() if run.status(test) in (FAILED, None)}
    return (tuple(sorted(files)), listing) if files else None


def failing_on_entry(source: Source) -> bytes:
    """Returns the source with every function changed to fail as soon as it is called."""
    suffix, content = posixpath.splitext(source.path)[1], bytearray(source.content)
    bodies = {body.start_byte: body for match in source.matches("function") for body in match.get("body", ())}
    for start, body in sorted(bodies.items(), reverse=True):
        if suffix == ".py":
            indent = source.content[start - body.start_point.column : start]
            content[start:start] = _IN_PYTHON + (b"; " if indent.strip() else b"\n" + indent)
        elif content[start : start + 1] == b"{":
            content[start + 1 : start + 1] = _IN_BRACES.get(suffix, _IN_JAVASCRIPT)
    return bytes(content)
