"""Builds the pull requests behind SWE-bench records, and compares their fail-to-pass tests with the published ones.

RECORDS is a JSON list of objects with `repo`, `pr` and `fail_to_pass`. CLONES holds a clone of each repository, in
a folder of its name. It ends with status 1 if a published test is missing.
"""

import argparse
import json
import sys
from pathlib import Path

from harness import seconds_for

from ownbench.warehouse.store.catalog import Catalog
from ownbench.warehouse.workspace import Workspace


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("records", "clones", "workspace"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--sandbox", default="docker")
    options = parser.parse_args()
    missed = 0
    for record in json.loads(options.records.read_bytes()):
        name, published = record["repo"].rpartition("/")[2], set(record["fail_to_pass"])
        choice = (options.clones / name, "--pr", record["pr"], "--sandbox", options.sandbox)
        seconds_for("ownbench", "build", *choice, "--workspace", options.workspace, may_fail=True)
        version = Catalog.of(Workspace.open(options.workspace)).current.get(f"{name}-{record['pr']}")
        found = set(version.fail_to_pass if version else ())
        print(f"{name}-{record['pr']}: {len(found & published)} of {len(published)} published tests")
        for label, tests in (("missing", published - found), ("extra", found - published)):
            print("".join(f"  {label}: {test}\n" for test in sorted(tests)), end="")
        missed += len(published - found)
    sys.exit(missed > 0)


if __name__ == "__main__":
    main()
