"""Wraps rustdoc, so that the base commit's doctests run against the solution's library.

This file is copied into tasks, so it uses only the standard library.

Usage: run_doctests.py REPOSITORY COPY_OF_BASE [ARGUMENT OF RUSTDOC]...
"""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Iterator


@contextlib.contextmanager
def rustdoc_on_base() -> Iterator[Path]:
    """Copies the base commit, and yields a wrapper script to set as Cargo's RUSTDOC variable."""
    top = Path(os.fsdecode(subprocess.check_output(["git", "rev-parse", "--show-toplevel"]).rstrip(b"\n")))
    with tempfile.TemporaryDirectory() as folder:
        base, program = Path(folder, "base"), Path(folder, "rustdoc")
        env = dict(os.environ, GIT_INDEX_FILE=f"{folder}/index")
        for arguments in (("read-tree", "HEAD"), ("checkout-index", "--all", f"--prefix={base}/")):
            subprocess.run(["git", *arguments], cwd=top, env=env, check=True)
        # Git ignores what is generated, and the source may include some of that.
        ignored = ("git", "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        for path in map(os.fsdecode, subprocess.check_output(ignored, cwd=top, env=env).split(b"\0")[:-1]):
            with contextlib.suppress(OSError):
                (base / path).symlink_to(top / path)
        program.write_text(
            f'#!/bin/sh\nexec {shlex.join([sys.executable, "-I", __file__, str(top), str(base)])} "$@"\n'
        )
        program.chmod(0o755)
        yield program


def _dropped_dependencies(arguments: tuple[str, ...], errors: str) -> Iterator[str]:
    """Yields `--extern` options for crates that the base uses and the solution dropped. The install built them."""
    folders = [Path(argument.partition("=")[2]) for argument in arguments if argument.startswith("dependency=")]
    for name in set(re.findall(r"(?:crate(?: for)?|unresolved import) `(\w+)`", errors)):
        built = (
            file for folder in folders for end in ("rlib", "so", "dylib") for file in folder.glob(f"lib{name}-*.{end}")
        )
        yield from (f"--extern={name}={file}" for file in sorted(built)[:1])


def main(top: str, base: str, *arguments: str) -> int:
    # Set for Cargo itself, the variable would make it build some dependencies again.
    command, env = ["rustdoc", *arguments], dict(os.environ, RUSTC_BOOTSTRAP="1")
    if "--test" in arguments:
        folder = Path(base, os.path.relpath(Path.cwd(), top))
        if not any((folder / argument).is_file() for argument in arguments if argument.endswith(".rs")):
            return 0  # a crate that the solution added
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True)
        if dropped := list(_dropped_dependencies(arguments, os.fsdecode(done.stderr))):
            done = subprocess.run([*command, *dropped], cwd=folder, env=env, capture_output=True)
        sys.stderr.buffer.write(done.stderr)
        if done.returncode == 0 or b'"suite"' in done.stdout:
            sys.stdout.buffer.write(done.stdout)
            return done.returncode
        print("rustdoc cannot read the base commit's source any more, so the solution's examples run.", file=sys.stderr)
    return subprocess.run(command, env=env).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
