"""Measures how `ownbench build` scales from 5,000 to 50,000 commits, when only the oldest one is a candidate.

It also interrupts a build of the longer history with SIGINT and with SIGTERM, and times how long it takes to stop.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import duckdb
from harness import BIN, QUIET

MODULES = 200
FUNCTIONS = 30
PYTHON_TEST = "import unittest\nfrom calc import m0\nclass T(unittest.TestCase):\n    def test_it(self):\n        {}\n"
CARGO = '[package]\nname = "calc"\nversion = "0.1.{}"\nedition = "2021"\n'


def python_history(count: int) -> Iterator[dict[str, str]]:
    """Yields the files that each commit writes. In turn they are source, tests, docs, a new file, and packaging."""

    def module(value: int) -> str:
        return "".join(f"def f{n}():\n    return {value + n}\n\n\n" for n in range(FUNCTIONS))

    yield {f"calc/m{n}.py": module(0) for n in range(MODULES)} | {"calc/__init__.py": "", "tests/__init__.py": ""}
    yield {"calc/m0.py": module(1), "tests/test_fix.py": PYTHON_TEST.format("assert m0.f0() == 1")}
    for n in range(2, count):
        yield [
            {f"calc/m{n // 5 % MODULES}.py": module(n)},
            {f"tests/test_m{n // 5 % MODULES}.py": PYTHON_TEST.format(f"assert {n}")},
            {"README.md": f"{n}\n"},
            {f"calc/p{n // 500}/new{n}.py": f"x = {n}\n"},
            {"setup.cfg": f"[metadata]\nname = calc\nversion = 1.{n}\n"},
        ][n % 5]


def rust_history(count: int) -> Iterator[dict[str, str]]:
    """Yields the files that each commit of a Rust crate writes, where each source file holds its own tests."""
    code, tests = [0] * MODULES, [0] * MODULES

    def module(n: int) -> dict[str, str]:
        functions = "".join(f"pub fn f{k}() -> u32 {{\n    {code[n] + k}\n}}\n\n" for k in range(FUNCTIONS))
        test = f"    #[test]\n    fn it() {{\n        assert_eq!(super::f0(), {tests[n]});\n    }}\n"
        return {f"src/m{n}.rs": f"{functions}#[cfg(test)]\nmod tests {{\n{test}}}\n"}

    start = {"Cargo.toml": CARGO.format(0), "src/lib.rs": "".join(f"pub mod m{n};\n" for n in range(MODULES))}
    yield start | {path: text for n in range(MODULES) for path, text in module(n).items()}
    code[0] = tests[0] = 1
    yield module(0)
    for n in range(2, count):
        if n % 5 < 2:
            (code, tests)[n % 5][n // 5 % MODULES] = n
        others = [{"README.md": f"{n}\n"}, {f"src/p{n // 500}/new{n}.rs": f"// {n}\n"}, {"Cargo.toml": CARGO.format(n)}]
        yield module(n // 5 % MODULES) if n % 5 < 2 else others[n % 5 - 2]


HISTORIES = {"python": python_history, "rust": rust_history}


def generate(path: Path, history: Iterator[dict[str, str]]) -> None:
    subprocess.run(["git", "init", "--quiet", "--bare", "--initial-branch=main", path], check=True)
    with tempfile.TemporaryFile("w+") as script:
        for n, files in enumerate(history):
            message, committer = f"Change {n} (#{n + 1})", f"dev <dev@example.invalid> {1717200000 + n * 60} +0000"
            script.write(f"commit refs/heads/main\ncommitter {committer}\ndata {len(message)}\n{message}\n")
            script.writelines(f"M 100644 inline {name}\ndata {len(text)}\n{text}\n" for name, text in files.items())
        script.seek(0)
        subprocess.run(["git", "-C", path, "fast-import", "--quiet"], stdin=script, check=True)


def start_build(repository: Path, workspace: Path) -> subprocess.Popen[str]:
    return subprocess.Popen(
        [BIN / "ownbench", "build", repository, "--sandbox", "local", "--workspace", workspace],
        env=os.environ | QUIET,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def measure(repository: Path, workspace: Path, commits: int) -> str:
    """Runs a build, and returns a table row of its wall time, CPU time, mining time and peak memory."""
    started, build = time.perf_counter(), start_build(repository, workspace)
    assert build.stderr
    lines = [(time.perf_counter(), line) for line in build.stderr]
    _, status, usage = os.wait4(build.pid, 0)
    wall = time.perf_counter() - started
    if status:
        sys.exit("".join(line for _, line in lines))
    with duckdb.connect((workspace / "warehouse.duckdb").resolve(), read_only=True) as database:
        assert database.execute("SELECT count(*), sum(accepted::INT) FROM candidates").fetchall() == [(commits, 1)]
    began, ended = (next(at for at, line in lines if line.startswith(label)) for label in ("Examining", "Building"))
    megabytes = usage.ru_maxrss >> (20 if sys.platform == "darwin" else 10)
    return f"{wall:7.1f} {usage.ru_utime + usage.ru_stime:7.1f} {ended - began:9.1f} {megabytes:6}"


def seconds_to_stop(repository: Path, workspace: Path, stop: signal.Signals) -> float:
    with start_build(repository, workspace) as build:
        assert build.stderr
        next(line for line in build.stderr if line.startswith("Examining"))
        started = time.perf_counter()
        # A terminal sends Ctrl-C to the whole group.
        (os.killpg if stop is signal.SIGINT else os.kill)(build.pid, stop)
        errors = build.stderr.read()
    assert (build.returncode, "Traceback" in errors) == (130, False), errors
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--language", choices=HISTORIES, default="python")
    options = parser.parse_args()
    print("commits  wall s   CPU s  mining s     MB")
    with tempfile.TemporaryDirectory() as scratch:
        for commits in (5_000, 50_000):
            generate(repository := Path(scratch, f"calc{commits}"), HISTORIES[options.language](commits))
            print(f"{commits:7,} {measure(repository, Path(scratch, f'workspace{commits}'), commits)}", flush=True)
        for stop in (signal.SIGINT, signal.SIGTERM):
            print(f"{stop.name} ends it in {seconds_to_stop(repository, Path(scratch, stop.name), stop):.1f} s")


if __name__ == "__main__":
    main()
