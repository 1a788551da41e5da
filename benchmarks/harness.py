"""What the benchmarks share: running the installed commands, and timing them."""

import os
import subprocess
import sys
import time
from pathlib import Path

BIN = Path(sys.executable).parent
QUIET = {"HARBOR_TELEMETRY": "off", "LITELLM_LOCAL_MODEL_COST_MAP": "True", "DO_NOT_TRACK": "1"}


def seconds_for(program: str, *arguments: object, may_fail: bool = False) -> float:
    started = time.perf_counter()
    done = subprocess.run(
        [BIN / program, *map(str, arguments)],
        env=os.environ | QUIET,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode and not may_fail:
        sys.exit(f"{program} {' '.join(map(str, arguments))} failed:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - started
