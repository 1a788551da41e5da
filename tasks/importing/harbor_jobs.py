"""Reads Harbor's trial results loosely: real ones come in many layouts, some of which Harbor itself refuses."""

import hashlib
import json
import os
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl
from harbor.models.trial.error_policy import policy_for

from ownbench.schemas.records import Manifest, Outcome, Trial
from ownbench.tasks.importing.coerce import typed
from ownbench.tasks.importing.report import PLACE, ImportReport
from ownbench.tasks.llm.gateway.request import value_at
from ownbench.warehouse.load.imported import COLUMNS

MAX_RESULT_BYTES = 256 * 2**20
UNKNOWN = "unknown"
_USAGE = {
    "input_tokens": "n_input_tokens",
    "cached_tokens": "n_cache_tokens",
    "output_tokens": "n_output_tokens",
    "cost_usd": "cost_usd",
}
_OVERRIDES = {
    "agent": ("override_timeout_sec", "max_timeout_sec"),
    "environment": ("override_cpus", "override_memory_mb"),
}


def trial_results(folder: Path) -> list[Path]:
    return sorted(_walk(folder))


def _walk(folder: Path) -> Iterator[Path]:
    for place, folders, files in os.walk(folder):
        if "task.toml" in files:
            folders.clear()
        # A job's own result.json sums up the trials in the folders beside it.
        elif "result.json" in files and not _is_a_job(Path(place)):
            folders.clear()
            yield Path(place, "result.json")


def _is_a_job(folder: Path) -> bool:
    with (folder / "result.json").open("rb") as file:
        start = file.read(2000)
    return b'"n_total_trials"' in start or (b'"task_name"' not in start and any(folder.glob("*/result.json")))


def read_jobs(results: list[Path], report: ImportReport) -> pl.DataFrame:
    rows = []
    for path in results:
        try:
            rows.append({name: None if value is None else str(value) for name, value in _row(path).items()})
        except (OSError, ValueError, RecursionError) as error:
            report.unreadable.append(f"{path}: {error}")
    if not rows:
        return pl.DataFrame(schema=dict.fromkeys((PLACE, "name", "task_id"), pl.String) | {"reward": pl.Float64})
    frame = typed(pl.DataFrame(rows, dict.fromkeys([PLACE, *COLUMNS], pl.String)), report, ",")
    # A trial that ended before its agent was installed does not know the version.
    told = pl.col("harness_version").filter(pl.col("harness_version") != UNKNOWN).mode().min()
    return frame.with_columns(
        pl.col("harness_version").replace(UNKNOWN, None).fill_null(told.over("run_id", "name", "setup_digest"))
    )


def _row(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_RESULT_BYTES:
        raise ValueError("it is over 256 MB")
    result = json.loads(path.read_bytes())
    if not isinstance(value_at(result, "task_name"), str):
        raise ValueError("it names no task")
    job, job_id = path.resolve().parents[1].name, str(value_at(result, "config", "job_id") or "")
    digest = value_at(_beside(path, "lock.json"), "task", "digest") or result.get("task_checksum")
    row = {
        PLACE: path,
        "trial_id": f"{result.get('trial_name') or path.parent.name}__{str(result.get('id') or job)[:36]}",
        "run_id": f"job-{job_id}" if job_id else job,
        "task_id": result["task_name"].rpartition("/")[2],
        "task_digest": digest and str(digest).removeprefix("sha256:"),
        **_config(result),
        **_verdict(result),
        **{
            column: _total([value_at(usage, key) for usage in _own_or_steps(result, "agent_result")])
            for column, key in _USAGE.items()
        },
        "agent_seconds": _total([_seconds(timing) for timing in _own_or_steps(result, "agent_execution")]),
        "started_at": result.get("started_at"),
    }
    return row | _ownbenchs_own(path)


def _of_steps(result: dict[str, Any], key: str) -> list[Any]:
    steps = result.get("step_results")
    return [value_at(step, key) for step in steps] if isinstance(steps, list) else []


def _own_or_steps(result: dict[str, Any], key: str) -> list[Any]:
    """A trial of several steps records its usage and its time in each step."""
    return _of_steps(result, key) if result.get(key) is None else [result[key]]


def _total(values: list[Any]) -> Any:
    """The sum of those that are known. One that is no number is handed on, to be read or named as a cell is."""
    known = [value for value in values if value is not None]
    if others := [value for value in known if not isinstance(value, int | float)]:
        return others[0]
    return sum(known) if known else None


def _ownbenchs_own(path: Path) -> dict[str, Any]:
    """In a job that ownbench ran, its records know of retries, hacks and the true cost."""
    own, manifest = _beside(path, "trial.json"), path.resolve().parents[1] / "manifest.json"
    if not value_at(own, "config_id"):
        return {}
    trial = Trial.model_validate(own)
    configs = Manifest.model_validate_json(manifest.read_bytes()).configs if manifest.is_file() else ()
    described = next((config.model_dump() for config in configs if config.config_id == trial.config_id), {})
    facts = trial.model_dump() | described | {"hack_evidence": json.dumps(trial.hack_evidence)}
    return {name: value for name, value in facts.items() if name in COLUMNS}


def _beside(path: Path, name: str) -> Any:
    return json.loads(other.read_bytes()) if (other := path.with_name(name)).is_file() else None


def _config(result: dict[str, Any]) -> dict[str, Any]:
    agent = value_at(result, "config", "agent")
    harness = value_at(result, "agent_info", "name") or value_at(agent, "name") or UNKNOWN
    model = value_at(agent, "model_name") or value_at(result, "agent_info", "model_info", "name")
    options = value_at(agent, "kwargs") or None
    effort = value_at(options, "reasoning_effort")
    given = result["config"] if isinstance(result.get("config"), dict) else {}
    limits = {name: value for name, value in given.items() if name.endswith("multiplier") and value not in (None, 1)}
    limits |= {
        name: value for part, names in _OVERRIDES.items() for name in names if (value := value_at(given, part, name))
    }
    if isinstance(options, dict):
        options = {name: value for name, value in options.items() if name != "reasoning_effort"} or None
    setup = [options, limits] if options or limits else None
    return {
        "name": "-".join(map(str, filter(None, [harness, model and str(model).rpartition("/")[2], effort]))),
        "harness": harness,
        "harness_version": value_at(result, "agent_info", "version") or UNKNOWN,
        "model": model,
        "effort": effort,
        "sandbox": value_at(result, "config", "environment", "type"),
        "setup_digest": setup and hashlib.sha256(json.dumps(setup, sort_keys=True).encode()).hexdigest()[:12],
    }


def _verdict(result: dict[str, Any]) -> dict[str, Any]:
    rewards = value_at(result, "verifier_result", "rewards") or {}
    if not isinstance(rewards, dict) or (len(rewards) > 1 and "reward" not in rewards):
        raise ValueError("it has several rewards, and none is named `reward`")
    reward = rewards.get("reward", next(iter(rewards.values()), None))
    recorded: list[Any] = [result.get("exception_info"), *_of_steps(result, "exception_info")]
    raised = [found for found in recorded if value_at(found, "exception_type")]
    faults = [found for found in raised if not _leaves_a_valid_reward(found)]
    timeouts = [found for found in raised if found["exception_type"] == "AgentTimeoutError"]
    error = next((found["exception_type"] for found in (*faults, *timeouts, *raised)), None)
    if reward is None and not (error or result.get("finished_at")):
        raise ValueError("the trial has not ended")
    if result.get("reward_valid") is False or (faults and result.get("reward_valid") is not True):
        reward = None
    return {
        "reward": reward,
        "error": error or ("the verifier gave no reward" if reward is None else None),
        "outcome": Outcome.CANCELLED if reward is None and error == "CancelledError" else None,
    }


def _leaves_a_valid_reward(exception: dict[str, Any]) -> bool:
    """By Harbor's table of errors, unless the job overrode that."""
    override = value_at(exception, "policy_override", "has_valid_reward")
    return policy_for(str(exception["exception_type"])).has_valid_reward if override is None else bool(override)


def _seconds(timing: Any) -> float | str | None:
    ends = [value_at(timing, name) for name in ("started_at", "finished_at")]
    if not all(isinstance(end, str) for end in ends):
        return None
    try:
        times = [datetime.fromisoformat(end) for end in ends]
    except ValueError:
        return " to ".join(ends)
    start, finish = (time if time.tzinfo else time.replace(tzinfo=UTC) for time in times)
    return round((finish - start).total_seconds(), 3) if finish >= start else None
