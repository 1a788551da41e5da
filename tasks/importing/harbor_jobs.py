"""Reads Harbor's trial results leniently, since real ones come in many layouts, some of which Harbor refuses."""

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
from ownbench.tasks.importing.coerce import coerce_columns
from ownbench.tasks.importing.report import LOCATION, ImportReport
from ownbench.tasks.runtime.json_values import value_at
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
    """Finds the result.json of every trial under a folder."""
    return sorted(_walk(folder))


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        if "task.toml" in files:
            folders.clear()
        # A job's own result.json sums up the trials in its subfolders, and is not a trial itself.
        elif "result.json" in files and not _is_a_job(Path(parent)):
            folders.clear()
            yield Path(parent, "result.json")


def _is_a_job(folder: Path) -> bool:
    with (folder / "result.json").open("rb") as file:
        start = file.read(2000)
    return b'"n_total_trials"' in start or (b'"task_name"' not in start and any(folder.glob("*/result.json")))


def read_jobs(results: list[Path], report: ImportReport) -> pl.DataFrame:
    """Reads trial results into a table, and reports the files that cannot be read."""
    rows = []
    for path in results:
        try:
            rows.append({name: None if value is None else str(value) for name, value in _row(path).items()})
        except (OSError, ValueError, RecursionError) as error:
            report.unreadable.append(f"{path}: {error}")
    if not rows:
        return pl.DataFrame(schema=dict.fromkeys((LOCATION, "name", "task_id"), pl.String) | {"reward": pl.Float64})
    frame = coerce_columns(pl.DataFrame(rows, dict.fromkeys([LOCATION, *COLUMNS], pl.String)), report, ",")
    # A trial that ended before its agent was installed does not know the version.
    usual_version = pl.col("harness_version").filter(pl.col("harness_version") != UNKNOWN).mode().min()
    return frame.with_columns(
        pl.col("harness_version").replace(UNKNOWN, None).fill_null(usual_version.over("run_id", "name", "setup_digest"))
    )


def _row(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_RESULT_BYTES:
        raise ValueError("the file is over 256 MB")
    result = json.loads(path.read_bytes())
    if not isinstance(value_at(result, "task_name"), str):
        raise ValueError("it has no task_name")
    job, job_id = path.resolve().parents[1].name, str(value_at(result, "config", "job_id") or "")
    digest = value_at(_read_sibling(path, "lock.json"), "task", "digest") or result.get("task_checksum")
    row = {
        LOCATION: path,
        "trial_id": f"{result.get('trial_name') or path.parent.name}__{str(result.get('id') or job)[:36]}",
        "run_id": f"job-{job_id}" if job_id else job,
        "task_id": result["task_name"].rpartition("/")[2],
        "task_digest": digest and str(digest).removeprefix("sha256:"),
        **_config(result),
        **_reward_and_error(result),
        **{
            column: _total([value_at(usage, key) for usage in _from_trial_or_steps(result, "agent_result")])
            for column, key in _USAGE.items()
        },
        "agent_seconds": _total([_seconds(timing) for timing in _from_trial_or_steps(result, "agent_execution")]),
        "started_at": result.get("started_at"),
    }
    return row | _native_fields(path)


def _from_steps(result: dict[str, Any], key: str) -> list[Any]:
    steps = result.get("step_results")
    return [value_at(step, key) for step in steps] if isinstance(steps, list) else []


def _from_trial_or_steps(result: dict[str, Any], key: str) -> list[Any]:
    """Returns a trial's value for `key`, or each step's, since a multi-step trial records usage and time per step."""
    return _from_steps(result, key) if result.get(key) is None else [result[key]]


def _total(values: list[Any]) -> Any:
    """Sums the known values. If one is not a number, returns it instead, to be parsed or reported like a table cell."""
    known = [value for value in values if value is not None]
    if others := [value for value in known if not isinstance(value, int | float)]:
        return others[0]
    return sum(known) if known else None


def _native_fields(path: Path) -> dict[str, Any]:
    """Returns the fields of ownbench's own record of a trial, if any, which has retries, hacks and the true cost."""
    own, manifest = _read_sibling(path, "trial.json"), path.resolve().parents[1] / "manifest.json"
    if not value_at(own, "config_id"):
        return {}
    trial = Trial.model_validate(own)
    configs = Manifest.model_validate_json(manifest.read_bytes()).configs if manifest.is_file() else ()
    described = next((config.model_dump() for config in configs if config.config_id == trial.config_id), {})
    facts = trial.model_dump() | described | {"hack_evidence": json.dumps(trial.hack_evidence)}
    return {name: value for name, value in facts.items() if name in COLUMNS}


def _read_sibling(path: Path, name: str) -> Any:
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


def _reward_and_error(result: dict[str, Any]) -> dict[str, Any]:
    rewards = value_at(result, "verifier_result", "rewards") or {}
    if not isinstance(rewards, dict) or (len(rewards) > 1 and "reward" not in rewards):
        raise ValueError("it has several rewards, and none is named `reward`")
    reward = rewards.get("reward", next(iter(rewards.values()), None))
    recorded: list[Any] = [result.get("exception_info"), *_from_steps(result, "exception_info")]
    raised = [found for found in recorded if value_at(found, "exception_type")]
    invalidating = [found for found in raised if not _leaves_a_valid_reward(found)]
    timeouts = [found for found in raised if found["exception_type"] == "AgentTimeoutError"]
    error = next((found["exception_type"] for found in (*invalidating, *timeouts, *raised)), None)
    if reward is None and not (error or result.get("finished_at")):
        raise ValueError("the trial has not ended")
    if result.get("reward_valid") is False or (invalidating and result.get("reward_valid") is not True):
        reward = None
    return {
        "reward": reward,
        "error": error or ("the verifier gave no reward" if reward is None else None),
        "outcome": Outcome.CANCELLED if reward is None and error == "CancelledError" else None,
    }


def _leaves_a_valid_reward(exception: dict[str, Any]) -> bool:
    """Tells whether a reward still counts after an exception, by Harbor's error policy or the job's override."""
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
