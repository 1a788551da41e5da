"""Runs a Cargo workspace's tests and writes a JUnit report.

This file is copied into tasks, so it uses only the standard library. A FILE selects the targets that it belongs to.
Cargo builds the targets and this script runs each one, since `cargo test` runs none if one does not compile. If
OWNBENCH_ONLY_TEST is set, only the tests whose names contain its value are run.

Usage: run_cargo.py REPORT [--features=CRATE/FEATURE,...] [--ignore=FILE]... [FILE]...
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Iterator
from xml.etree import ElementTree

if __name__ == "__main__":
    __path__ = [str(Path(__file__).parent)]  # `python -I` would not find the files beside this one

from .run_doctests import rustdoc_on_base
from .run_repairs import build_repaired
from .run_rust_files import MARK

# A stable toolchain gives these events if RUSTC_BOOTSTRAP is set. It is set for tests, and never for their build.
AS_JSON = ("-Zunstable-options", "--format=json")
PROBLEMS = {"ok": None, "ignored": "skipped", "failed": "failure"}
WITH_FEATURES = " [more features]"
OUTSIDE = "(outside any test)"
ONLY_TEST = os.environ.get("OWNBENCH_ONLY_TEST", "")


@dataclass
class Target:
    """One Cargo target, such as a library or an integration test, as `cargo metadata` describes it."""

    package: dict[str, Any]
    facts: dict[str, Any]

    @property
    def kind(self) -> str:
        return next((kind for kind in self.facts["kind"] if kind in ("test", "bin", "example", "bench")), "lib")

    @property
    def root(self) -> Path:
        return Path(os.path.normpath(self.facts["src_path"]))

    @property
    def label(self) -> str:
        name = self.facts["name"]
        return str(self.package["name"] + {"lib": "", "test": f"::{name}"}.get(self.kind, f"::{self.kind}/{name}"))

    def is_subject_of(self, message: dict[str, Any]) -> bool:
        facts = message.get("target", {})
        return all(facts.get(key) == self.facts[key] for key in ("src_path", "name", "kind"))


def output_of(*command: str) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", errors="replace").stdout


def events_of(*command: str, **options: Any) -> tuple[list[dict[str, Any]], bool]:
    """Runs a test program, and returns its JSON events and whether it exited with a failure."""
    done = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", errors="replace", **options)
    return list(events(done.stdout)), done.returncode != 0


def events(text: str) -> Iterator[dict[str, Any]]:
    """Yields the JSON events in a program's output. A test's uncaptured output can share a line with an event."""
    for line in text.split("\n"):
        found = re.search(r'\{ ?"(type|reason)": ?.*\}$', line)
        try:
            yield json.loads(found.group() if found else "")
        except ValueError:
            continue


def targets_of(files: list[Path], targets: list[Target]) -> list[Target]:
    """Returns each file's targets: the one whose root it is, or else those rooted in the nearest folder above it."""
    chosen = []
    for file in files:
        above = [target for target in targets if target.root.parent in file.parents]
        depth = max((len(target.root.parts) for target in above), default=0)
        chosen += [it for it in targets if it.root == file] or [it for it in above if len(it.root.parts) == depth]
    return [target for target in targets if target in chosen]


def build(targets: list[Target], features: list[str]) -> list[dict[str, Any]]:
    def cargo(*arguments: str) -> list[dict[str, Any]]:
        options = ["--workspace", "--message-format=json", *(f"--features={name}" for name in features)]
        return list(events(output_of("cargo", *arguments, *options)))

    # Naming a target whose features are off is an error, whereas `--tests` skips it.
    if any(target.facts.get("required-features") for target in targets):
        return cargo("build", "--keep-going", "--tests")
    named = sorted({"--lib" if it.kind == "lib" else f"--{it.kind}={it.facts['name']}" for it in targets})
    if all(target.kind == "test" for target in targets):
        return cargo("build", "--keep-going", *named)
    # Only `cargo test` can pick unit tests, and only `cargo build` goes on after an error.
    messages = cargo("test", "--no-run", *named)
    is_whole = len(targets) == 1 and any(targets[0].is_subject_of(it) and is_final(it) for it in messages)
    if is_whole or any(message.get("success") for message in messages):
        return messages
    return cargo("build", "--keep-going", "--tests")


def is_final(message: dict[str, Any]) -> bool:
    """Returns whether a Cargo message says that a target's tests were built, or that they failed to compile."""
    return bool(message.get("executable") or message.get("message", {}).get("level") == "error")


def environment(target: Target, program: str, messages: list[dict[str, Any]]) -> dict[str, str]:
    """Returns the environment variables that `cargo test` would set for the target."""
    package = target.package
    env = dict(os.environ, RUSTC_BOOTSTRAP="1", CARGO="cargo", CARGO_MANIFEST_PATH=package["manifest_path"])
    env["CARGO_MANIFEST_DIR"] = str(Path(package["manifest_path"]).parent)
    env.update(CARGO_PKG_NAME=package["name"], CARGO_PKG_VERSION=package["version"])
    libraries = [str(Path(program).parent), output_of("rustc", "--print=target-libdir").strip()]
    for message in messages:
        libraries += [path.rpartition("=")[2] for path in message.get("linked_paths", ())]
        if message.get("package_id") == package["id"] and message["reason"] == "build-script-executed":
            env.update(message["env"], OUT_DIR=message["out_dir"])
        elif message.get("executable") and not message["profile"]["test"]:
            env[f"CARGO_BIN_EXE_{message['target']['name']}"] = message["executable"]
    search = "DYLD_FALLBACK_LIBRARY_PATH" if sys.platform == "darwin" else "LD_LIBRARY_PATH"
    env[search] = os.pathsep.join(filter(None, [*libraries, env.get(search)]))
    return env


def results_in(found: list[dict[str, Any]]) -> list[tuple[str, str]]:
    ends = [event for event in found if event.get("type") == "test" and event.get("event") in PROBLEMS]
    for event in ends:
        if event["event"] == "failed":
            print(f"FAILED {event['name']}\n{event.get('stdout', '')}", flush=True)
    return [(event["name"], event["event"]) for event in ends]


def run(program: str, env: dict[str, str]) -> tuple[list[tuple[str, str]], bool]:
    """Runs one test program, and returns each test's result and whether the program exited with a failure."""
    options: dict[str, Any] = {"env": env, "cwd": env["CARGO_MANIFEST_DIR"]}
    found, has_failed = events_of(program, *AS_JSON, *filter(None, [ONLY_TEST]), **options)
    if ONLY_TEST:
        return results_in(found), has_failed and bool(found)
    if not found:  # a target with `harness = false` reports only its exit status
        return [("(whole target)", "failed" if subprocess.run([program], **options).returncode else "ok")], False
    results = results_in(found)
    # A stack overflow or an abort ends the process. Running the remaining tests one at a time shows which test did it.
    while found and "passed" not in found[-1]:
        done = [f"--skip={name}" for name, _ in results]
        found, _ = events_of(program, *AS_JSON, "--test-threads=1", "--exact", *done, **options)
        results += results_in(found)
        last = found[-1] if found else {}
        if last.get("event") not in ("started", "timeout") or "name" not in last or f"--skip={last['name']}" in done:
            break
        results.append((last["name"], "failed"))
    return results, has_failed


def has_failed_outside(results: list[tuple[str, str]], has_failed: bool) -> bool:
    return has_failed and all(result != "failed" for _, result in results)


def tests(targets: list[Target], features: list[str]) -> Iterator[tuple[str, str, str]]:
    """Builds and runs the targets, and yields each test's id, its result and the root file of its target."""
    messages = build_repaired(lambda: build(targets, features)) if targets else []
    errors = [it for it in messages if it.get("reason") == "compiler-message" and it["message"]["level"] == "error"]
    print(*(error["message"]["rendered"] for error in errors), sep="", end="", flush=True)
    built = [message for message in messages if message.get("executable") and message["profile"]["test"]]
    suffix = WITH_FEATURES if features else ""
    for target in targets:
        file = os.path.relpath(target.root)
        if program := next((it["executable"] for it in built if target.is_subject_of(it)), None):
            results, has_failed = run(program, environment(target, program, messages))
        else:
            # Cargo skips a target whose features are off.
            results, has_failed = (
                [],
                not target.facts.get("required-features") or any(map(target.is_subject_of, errors)),
            )
        for name, result in results:
            yield f"{target.label} {name.replace(MARK, '')}{suffix}", result, file
        if has_failed_outside(results, has_failed):
            yield f"{target.label}{suffix} {OUTSIDE}", "failed", file


def doctests() -> Iterator[tuple[str, str]]:
    with rustdoc_on_base() as rustdoc:
        command = ("cargo", "test", "--workspace", "--doc", "--quiet", "--no-fail-fast", "--", *AS_JSON)
        found, has_failed = events_of(*command, env=dict(os.environ, RUSTDOC=str(rustdoc)))
    # An item's examples count as one test. One marked `ignore` is not a test.
    results = results_in(found)
    for name, result in results:
        if result != "ignored":
            yield "doctest " + re.sub(r"( -)? \(line \d+\).*", "", name), result
    if has_failed_outside(results, has_failed):
        yield f"doctest {OUTSIDE}", "failed"


def unbuildable_examples(packages: list[dict[str, Any]]) -> Iterator[tuple[str, str, str]]:
    """Yields a failure for each example that does not compile, since `cargo test` would fail on it too."""
    examples = [Target(it, facts) for it in packages for facts in it["targets"] if "example" in facts["kind"]]
    command = ("cargo", "build", "--workspace", "--examples", "--keep-going", "--message-format=json")
    for message in events(output_of(*command)) if examples else ():
        if message.get("reason") == "compiler-message" and message["message"]["level"] == "error":
            print(message["message"]["rendered"], end="", flush=True)
            yield from ((f"{it.label} {OUTSIDE}", "failed", "") for it in examples if it.is_subject_of(message))


def main(report: str, *arguments: str) -> None:
    def values(option: str) -> list[str]:
        return [argument[len(option) :] for argument in arguments if argument.startswith(option)]

    listing = output_of("cargo", "metadata", "--no-deps", "--format-version=1")
    packages = json.loads(listing or "{}").get("packages", ())
    targets = [Target(package, facts) for package in packages for facts in package["targets"] if facts["test"]]
    targets = [target for target in targets if Path.cwd() in target.root.parents]
    files = [Path.cwd() / argument for argument in arguments if not argument.startswith("--")]
    ignored = targets_of([Path.cwd() / file for file in values("--ignore=")], targets)
    chosen = [target for target in (targets_of(files, targets) if files else targets) if target not in ignored]
    # A feature that the change adds does not exist at the base commit.
    known = {f"{package['name']}/{feature}" for package in packages for feature in package["features"]}
    features = [feature for value in values("--features=") for feature in value.split(",") if feature in known]

    results = [*tests(chosen, []), *(tests(chosen, features) if features else ())]
    if not files and not ONLY_TEST and any(facts["doctest"] for package in packages for facts in package["targets"]):
        results += [(name, result, "") for name, result in doctests()]
    results += unbuildable_examples(packages) if not files else ()
    suite = ElementTree.Element("testsuite")
    for name, result, file in results:
        case = ElementTree.SubElement(suite, "testcase", {"file": file} if file else {}, name=name)
        if problem := PROBLEMS[result]:
            ElementTree.SubElement(case, problem)
    ElementTree.ElementTree(suite).write(report, encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
