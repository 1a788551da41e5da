"""Runs `manage.py test` and writes a JUnit report. It is copied into tasks, so it uses only the standard library.

Usage: run_django.py REPORT [--manage=SCRIPT] [--OPTION_OF_DJANGO]... [FILE]...
"""

from __future__ import annotations

import importlib
import os
import runpy
import sys
import unittest
from pathlib import Path
from typing import Any
from xml.etree import ElementTree


def label_of(file: Path) -> str:
    """Returns a test file's module name, as Django's own test discovery would give it."""
    top = file.parent
    while top != Path() and (top / "__init__.py").exists():
        top = top.parent
    if top not in (Path(), file.parent):
        sys.path.append(str(top.resolve()))
        file = file.relative_to(top)
    return ".".join(file.with_suffix("").parts)


def main(report: str, *arguments: str) -> None:
    reporting: Any = importlib.import_module("run_unittest")  # it lies beside this file
    run = unittest.TextTestRunner.run

    def run_and_report(runner: Any, suite: Any) -> Any:
        unittest.TextTestRunner.run = run  # type: ignore[method-assign]  # a test may start a runner of its own
        own = () if runner.resultclass is unittest.TextTestResult else (runner.resultclass,)
        runner.resultclass = type("Result", (reporting.Reporting, *own), {})
        result = run(runner, suite)
        ElementTree.ElementTree(reporting.REPORT).write(report, encoding="utf-8")
        return result

    unittest.TextTestRunner.run = run_and_report  # type: ignore[method-assign,assignment]
    options = [word for word in arguments if word.startswith("--") and not word.startswith("--manage=")]
    files = [Path.cwd() / word for word in arguments if not word.startswith("--")]
    for word in arguments:
        if word.startswith("--manage="):
            os.chdir(Path(word.partition("=")[2]).parent)
    sys.path[0] = str(Path.cwd())
    sys.argv = ["manage.py", "test", "--noinput", *options, *(label_of(Path(os.path.relpath(it))) for it in files)]
    runpy.run_path("manage.py", run_name="__main__")


if __name__ == "__main__":
    main(*sys.argv[1:])
