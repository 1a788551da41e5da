"""ownbench's peak memory, and what it stores, with agents that leave or print far too much.

Each agent makes the fix first, so each trial must pass. It needs Docker, and about 15 GB of free disk.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import BIN, QUIET
from scripted_agent import newest_run, scripted_workspace

TARGET_MB = 500
AGENTS = {
    "tidy": "true",
    "100-mb-file-500-mb-output": "head -c 100000000 /dev/urandom >dump.bin; yes | head -c 500000000",
    "largest-patch": "seq -f 'value_%028.0f = 1' 490000 >values.py",
    "writes-without-end": "cat /dev/zero >/tmp/endless",
}


def peak_mb(workspace: Path, config: str) -> float:
    """The largest resident size of the command, or of any process that it started, such as Prefect's server."""
    command = [str(BIN / "ownbench"), "run", "-k", "1", "--config", config, "--workspace", str(workspace)]
    process = subprocess.Popen(command, env=os.environ | QUIET, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print(f"{'agent':28}{'peak MB':>8}{'stored MB':>11}  outcome   (target: under {TARGET_MB} MB)")
    with tempfile.TemporaryDirectory() as folder, scripted_workspace(Path(folder), wait_seconds=0) as workspace:
        for name, script in AGENTS.items():
            command = f"git apply /opt/agent/fix.patch; {script}"
            config = {"name": name, "harness": "command", "folder": f"{folder}/agent", "command": command}
            with (workspace / "ownbench.toml").open("a", encoding="utf-8") as settings:
                settings.writelines(
                    ["[[config]]\n", *(f"{key} = {json.dumps(text)}\n" for key, text in config.items())]
                )
            peak, run = peak_mb(workspace, name), newest_run(workspace)
            stored = sum(path.stat().st_size for path in run.rglob("*")) / 1e6
            (trial,) = (json.loads(path.read_bytes()) for path in run.glob("*/trial.json"))
            print(f"{name:28}{peak:8.0f}{stored:11.1f}  {trial['outcome']}   {trial['error'] or ''}", flush=True)


if __name__ == "__main__":
    main()
