"""The warehouse's tables. A column is defined here once: its type, its checks, its comment and its docs."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

import pandera.polars as pa
import polars as pl
from pandera.engines.polars_engine import DateTime
from pandera.polars import PolarsData

from ownbench.schemas.nights import AlarmKind, NightVerdict
from ownbench.schemas.records import Difficulty, Opinion, Outcome, Role, SandboxKind, ShadowStatus, Status

if TYPE_CHECKING:
    Utc = datetime
    Texts = list[str]
else:
    Utc = Annotated[DateTime, False, "UTC", "us"]
    Texts = Annotated[pl.List, pl.String]

COMMIT = r"^[0-9a-f]{40}$"
DIGEST = r"^[0-9a-f]{64}$"
SANDBOXES = [kind.value for kind in SandboxKind]
SCORED = [outcome.value for outcome in Outcome if outcome.is_scored]


def _column(description: str, **checks: Any) -> Any:
    return pa.Field(description=description, **checks)


def _optional(description: str, **checks: Any) -> Any:
    return pa.Field(description=description, nullable=True, **checks)


def _holds(data: PolarsData, rule: pl.Expr) -> pl.LazyFrame:
    # pandera lets a null through, so a rule that cannot be decided counts as broken.
    return data.lazyframe.select(rule.fill_null(False))


def _is_key(data: PolarsData, *columns: str) -> pl.LazyFrame:
    # Unlike pandera's `unique`, this keeps the first row and blames only the repeats.
    return _holds(data, pl.struct(columns).is_first_distinct())


class Table(pa.DataFrameModel):
    class Config:
        strict = True


class Repos(Table):
    """One row per repository, as its latest build found it."""

    repo: str = _column("Its name in the settings.", unique=True)
    head_commit: str = _column("The commit that history was read from.", str_matches=COMMIT)
    merged_prs: int = _column("Pull requests in that history, and commits that had none.", ge=0)


class Candidates(Table):
    """One row per examined pull request."""

    repo: str = _column("The repository's name in the settings.")
    pr: int = _optional("The pull request's number; null for a commit that names none.", ge=1)
    merge_commit: str = _column("The commit that brought the change in.", str_matches=COMMIT)
    base_commit: str = _optional("The commit just before it; null for a first commit.", str_matches=COMMIT)
    merged_at: Utc = _column("When it was merged.")
    title: str = _column("The pull request's title.")
    labels: Texts = _column("Its labels on GitHub.")
    accepted: bool = _column("Whether a task was built from it. `tasks.status` says whether that is valid.")
    reason: str = _optional("Why no task was built, in words that repeat from row to row.")
    detail: str = _optional("The particulars, and what to do about them.")
    task_id: str = _optional("The task that was built.")

    @pa.dataframe_check(error="a commit is examined once")
    def key(cls, data: PolarsData) -> pl.LazyFrame:
        return _is_key(data, "repo", "merge_commit")

    @pa.dataframe_check(error="a candidate has either a task or a reason")
    def task_or_reason(cls, data: PolarsData) -> pl.LazyFrame:
        accepted = pl.col("accepted")
        return _holds(data, (accepted == pl.col("reason").is_null()) & (accepted == pl.col("task_id").is_not_null()))


class Tasks(Table):
    """One row per version of a task."""

    task_id: str = _column("The repository's name, then the pull request's number or the short commit.")
    task_digest: str = _column("SHA-256 of the task's files.", str_matches=DIGEST)
    is_current: bool = _column("Whether this is the task's newest version.")
    repo: str = _column("The repository's name in the settings.")
    pr: int = _optional("The pull request's number; null for a commit that names none.", ge=1)
    merge_commit: str = _optional("The commit that it was built from; null for an imported task.", str_matches=COMMIT)
    title: str = _column("The pull request's title.")
    language: str = _column("The language of its recipe, or several joined by `+`.")
    difficulty: str = _optional(
        "`easy`, `medium` or `hard`, from the size of the reference.", isin=[tier.value for tier in Difficulty]
    )
    status: str = _column(
        "`invalid`, `pending`, `approved`, `rejected` or `retired`.", isin=[status.value for status in Status]
    )
    fail_to_pass: Texts = _column("Tests that fail before the change and pass after it.")
    pass_to_pass: Texts = _column("Tests that pass both before and after.")
    suite_tests: int = _optional(
        "How many tests the project's suite has. Those in the two lists guard the task. Null if they were not counted.",
        ge=0,
    )
    warnings: Texts = _column("What a person should know before approving it.")
    is_edited: bool = _column("Whether a person has edited its files.")
    author_model: str = _optional("The model that rewrote or repaired it; null for a task as it was mined.")
    review: str = _column(
        "A model's verdict on this version: `fair`, `unfair` or `unreviewed`.", isin=[o.value for o in Opinion]
    )
    reviewer_model: str = _optional("The model that was asked for that verdict.")
    is_outdated: bool = _column("Whether it holds the grader of an earlier release.")
    regraded_from: str = _optional("The outdated version that `regrade` made it from.", str_matches=DIGEST)
    built_at: Utc = _column("When this version was built, or the one that it was regraded from.")

    @pa.dataframe_check(error="a version is listed once")
    def key(cls, data: PolarsData) -> pl.LazyFrame:
        return _is_key(data, "task_id", "task_digest")

    @pa.dataframe_check(error="a valid task that was built here has a fail-to-pass test")
    def can_fail(cls, data: PolarsData) -> pl.LazyFrame:
        is_exempt = (pl.col("status") == "invalid") | pl.col("merge_commit").is_null()
        return _holds(data, is_exempt | (pl.col("fail_to_pass").list.len() > 0))

    @pa.dataframe_check(error="no test is both fail-to-pass and pass-to-pass")
    def lists_are_apart(cls, data: PolarsData) -> pl.LazyFrame:
        return _holds(data, pl.col("fail_to_pass").list.set_intersection("pass_to_pass").list.len() == 0)


class Gates(Table):
    """One row per version of a task, sandbox and gate. Gates after a failed one do not run."""

    task_id: str = _column("The task.")
    task_digest: str = _column("Its version.", str_matches=DIGEST)
    sandbox: str = _column("Where the gate ran.", isin=SANDBOXES)
    gate: str = _column("The gate's name.")
    passed: bool = _column("Whether the task passed it.")
    detail: str = _column("What the gate found.")
    seconds: float = _column("How long it took.", ge=0)
    log: str = _column("Its log, as a path inside the workspace.")

    @pa.dataframe_check(error="a gate is listed once")
    def key(cls, data: PolarsData) -> pl.LazyFrame:
        return _is_key(data, "task_id", "task_digest", "sandbox", "gate")


class Configs(Table):
    """One row per config."""

    config_id: str = _column("A hash of the other columns.")
    name: str = _column("The name that follows a config through upgrades.")
    harness: str = _column("The program that acts as the agent.")
    harness_version: str = _column("Its version.")
    model: str = _optional("The model asked for; null for a baseline.")
    effort: str = _optional("The reasoning effort asked for.")
    sandbox: str = _column("Where its trials run: `docker`, `local`, one of Harbor's, or what an import says.")
    setup_digest: str = _optional("A hash of its command, files, variables and options; null if it has none.")
    is_baseline: bool = _column("Whether it is `oracle`, `nop` or `partial`.")

    @pa.dataframe_check(error="a config is listed once")
    def key(cls, data: PolarsData) -> pl.LazyFrame:
        return _is_key(data, "config_id")


class Runs(Table):
    """One row per run."""

    run_id: str = _column("The run, and its folder under `runs/`.")
    started_at: Utc = _column("When it started.")
    finished_at: Utc = _optional("When it finished; null while it has trials left.")
    k: int = _column("Repeats of each task and config.", ge=1)
    workers: int = _optional("Trials at a time, when it started; null for an import.", ge=1)
    config_ids: Texts = _column("The configs that it runs.")
    task_digests: Texts = _column("The versions of the tasks that it runs.")
    ownbench_version: str = _optional("The version of ownbench that started it.")
    harbor_version: str = _optional("The version of Harbor that started it.")
    imported_at: Utc = _optional("When it was imported; null for a run of this workspace.")
    is_race: bool = _optional("Whether it was started with --race; null for an import.")
    is_nightly: bool = _optional("Whether `nightly` started it; null for an import.")
    on_cluster: bool = _optional("Whether it started on a Dask cluster; null for an import.")
    dropped_config_ids: Texts = _column("The configs that a finished race stopped early.")
    trial_usd: float = _optional("The cap on each trial.", ge=0)
    run_usd: float = _optional("The cap on the run, when it started.", ge=0)
    month_usd: float = _optional("The cap on the month, when it started.", ge=0)
    image_digests: Texts = _column("The images of its tasks, if they ran on this machine's Docker.")
    answering_models: Texts = _column("The models that answered the checks of its configs.")
    route_fingerprint: str = _optional("A hash of the proxies, endpoints and egress address; null with no model.")
    egress_address: str = _optional("The address that `egress_service` saw, if one is set.")
    changes: Texts = _column("How it differs from the run before it.")

    @pa.dataframe_check(error="a run is listed once")
    def key(cls, data: PolarsData) -> pl.LazyFrame:
        return _is_key(data, "run_id")

    @pa.dataframe_check(error="a run ends after it starts")
    def ends_after_start(cls, data: PolarsData) -> pl.LazyFrame:
        return _holds(data, pl.col("finished_at").is_null() | (pl.col("finished_at") >= pl.col("started_at")))


class Trials(Table):
    """One row per run, version of a task, config, repeat and attempt. Average `scored_trials` instead."""

    trial_id: str = _column("The attempt, and its folder in the run.")
    run_id: str = _column("The run.")
    task_id: str = _column("The task.")
    task_digest: str = _column("Its version.", str_matches=DIGEST)
    config_id: str = _column("The config.")
    repeat: int = _column("1 to k.", ge=1)
    attempt: int = _column("1, or more after an environment error or a cancellation.", ge=1)
    outcome: str = _column(
        "`pass`, `fail`, `timeout`, `hack`, `env_error` or `cancelled`.", isin=[o.value for o in Outcome]
    )
    reward: float = _optional("What the verifier gave; null where it does not count.", ge=0, le=1)
    error: str = _optional("What went wrong, if anything did, and any limit that it reached.")
    answering_model: str = _optional("The model that answered.")
    input_tokens: int = _optional("Input tokens, cached ones included.", ge=0)
    cached_tokens: int = _optional("Input tokens read from the provider's cache.", ge=0)
    cache_write_tokens: int = _optional("Input tokens written to the provider's cache.", ge=0)
    output_tokens: int = _optional("Output tokens.", ge=0)
    cost_usd: float = _optional("Model cost; null when unknown, and 0 with no model.", ge=0)
    known_cost_usd: float = _optional("The cost of those of its calls whose cost is known.", ge=0)
    effort_sent: str = _optional("The reasoning effort that most of its calls really sent.")
    agent_seconds: float = _optional("How long the agent worked, less `waited_seconds`.", ge=0)
    waited_seconds: float = _optional("How long a cap or `[concurrency]` held its calls back, if one did.", ge=0)
    started_at: Utc = _optional("When the attempt started; null if an import does not say.")
    pushed: bool = _optional("Whether the agent pushed to its `origin`; null for a baseline, which has none.")
    push_seconds: float = _optional("How long its pushes took together; null if it tried none.", ge=0)
    push_error: str = _optional("Why its last failed push failed.")
    hack_evidence: Texts = _column("What made the rules call it a hack.")
    outcome_if_honest: str = _optional(
        "For a hack, the outcome that holds if a person overrules that.", isin=[o.value for o in Outcome]
    )

    @pa.dataframe_check(error="an attempt is listed once")
    def key(cls, data: PolarsData) -> pl.LazyFrame:
        attempt = pl.struct("run_id", "task_id", "task_digest", "config_id", "repeat", "attempt")
        return _holds(data, attempt.is_first_distinct() & pl.col("trial_id").is_first_distinct())

    @pa.dataframe_check(error="a repeat is scored once")
    def scored_once(cls, data: PolarsData) -> pl.LazyFrame:
        scored = pl.col("outcome").is_in(SCORED)
        repeat = pl.struct("run_id", "task_id", "task_digest", "config_id", "repeat", scored)
        return _holds(data, ~scored | repeat.is_first_distinct())

    @pa.dataframe_check(error="the outcome agrees with the reward")
    def outcome_fits_reward(cls, data: PolarsData) -> pl.LazyFrame:
        outcome, reward = pl.col("outcome"), pl.col("reward")
        fits = (
            pl.when(outcome == "pass")
            .then(reward == 1)
            .when(outcome.is_in(["fail", "timeout"]))
            .then(reward < 1)
            .otherwise(True)
        )
        return _holds(data, fits)

    @pa.dataframe_check(error="an env_error names its error")
    def error_is_named(cls, data: PolarsData) -> pl.LazyFrame:
        return _holds(data, (pl.col("outcome") != "env_error") | pl.col("error").is_not_null())

    @pa.dataframe_check(error="cached tokens are a part of the input tokens")
    def cache_within_input(cls, data: PolarsData) -> pl.LazyFrame:
        return _holds(data, pl.col("cached_tokens").is_null() | (pl.col("cached_tokens") <= pl.col("input_tokens")))


class Calls(Table):
    """One row per model call. The baselines make none."""

    called_at: Utc = _column("When it ended.")
    role: str = _column(
        "Who made it: an `agent`, the `author`, the `reviewer`, or a config's `check`.", isin=[r.value for r in Role]
    )
    task_id: str = _optional("The task, or the pull request, that it was made for; null for a check.")
    run_id: str = _optional("The run that made it, if one did.")
    build_id: str = _optional("The build that made it, if one did.")
    trial_id: str = _optional("The trial that made it, if one did.")
    status: int = _optional("The provider's HTTP status; null if no answer came.", ge=100, le=599)
    error: str = _optional("The kind of failure, if it failed.")
    requested_model: str = _column("The model that was asked for.")
    model: str = _optional("The model that answered.")
    effort: str = _optional("The reasoning effort that was sent.")
    input_tokens: int = _optional("Input tokens, cached ones included.", ge=0)
    cached_tokens: int = _optional("Input tokens read from the provider's cache.", ge=0)
    cache_write_tokens: int = _optional("Input tokens written to the provider's cache.", ge=0)
    output_tokens: int = _optional("Output tokens.", ge=0)
    cost_usd: float = _optional("Its cost; null when unknown.", ge=0)
    ceiling_usd: float = _optional("The most that it can have cost. Budgets count this if its cost is null.", ge=0)
    prices_version: str = _optional("The version of the prices used.")
    seconds: float = _optional("How long it took, if it went through the gateway.", ge=0)
    waited_seconds: float = _optional("How long a cap or `[concurrency]` held it back before that, if one did.", ge=0)

    @pa.dataframe_check(error="cached tokens are a part of the input tokens")
    def cache_within_input(cls, data: PolarsData) -> pl.LazyFrame:
        return _holds(data, pl.col("cached_tokens").is_null() | (pl.col("cached_tokens") <= pl.col("input_tokens")))


class Overrulings(Table):
    """One row per verdict that a person gave on a trial. The newest holds."""

    trial_id: str = _column("The trial.")
    is_hack: bool = _column("Whether they found it a hack.")
    reason: str = _column("Why.")
    overruled_at: Utc = _column("When.")


class Regrades(Table):
    """One row per verdict that `regrade` gave on a trial. The newest holds, and `trials` keeps the first."""

    trial_id: str = _column("The trial.")
    task_digest: str = _column("The version of its task that it now counts for.", str_matches=DIGEST)
    outcome: str = _column("Its new outcome.", isin=[o.value for o in Outcome])
    reward: float = _optional("What the verifier gave; null where it does not count.", ge=0, le=1)
    hack_evidence: Texts = _column("What makes today's rules call it a hack.")
    outcome_if_honest: str = _optional(
        "For a hack, the outcome that holds if a person overrules that.", isin=[o.value for o in Outcome]
    )
    log: str = _optional("The verifier's log, as a path inside the workspace; null for an attempt with no score.")
    results: str = _optional("The same for the verifier's results.")
    regraded_at: Utc = _column("When.")


class ShadowPushes(Table):
    """One row per run's try at copying a trial's branches to the shadow remote."""

    trial_id: str = _column("The trial.")
    remote: str = _column("Where to.")
    status: str = _column(
        "`pushed`, `waiting` for the next run, or `too_large`.", isin=[status.value for status in ShadowStatus]
    )
    attempts: int = _column("How often git was asked.", ge=1)
    seconds: float = _column("How long it all took.", ge=0)
    error: str = _optional("What git said last, if it failed.")
    tried_at: Utc = _column("When it ended.")


class Nights(Table):
    """One row per night's run and config. The rates and costs are over the tasks in common with its baseline."""

    run_id: str = _column("The night's run.")
    judged_at: Utc = _column("When it was tested.")
    name: str = _column("The config's name, which is what a series follows.")
    config_id: str = _column("The config.")
    verdict: str = _column(
        "`steady` (no drop is shown), `regressed`, `too_few_trials`, `no_baseline` or `not_measured`.",
        isin=[v.value for v in NightVerdict],
    )
    baseline_run_ids: Texts = _column("The runs that it was tested against.")
    tasks: int = _column("Tasks that were scored both in this run and in the baseline.", ge=0)
    accuracy: float = _optional("This night's accuracy.", ge=0, le=1)
    baseline_accuracy: float = _optional("The baseline's.", ge=0, le=1)
    p_value: float = _optional(
        "The chance of so large a drop by luck, corrected for the number of configs.", ge=0, le=1
    )
    cost_per_task_usd: float = _optional("This night's cost, on the tasks where both sides know theirs.", ge=0)
    baseline_cost_per_task_usd: float = _optional("The baseline's.", ge=0)
    flipped_task_ids: Texts = _column("Tasks that mostly passed in the baseline, and mostly failed in this run.")
    changes: Texts = _column("How its manifest differs from that of the baseline's newest run.")


class Alarms(Table):
    """One row per alarm that a night raised."""

    run_id: str = _optional("The night's run; null if none came to its end.")
    raised_at: Utc = _column("When.")
    kind: str = _column(
        "`regression`, `cost`, `env_errors`, `model`, `shadow_push`, `retired`, `no_tasks`, `budget` or `failure`.",
        isin=[kind.value for kind in AlarmKind],
    )
    name: str = _optional("The config, if it is about one.")
    detail: str = _column("What was found.")
    accepted_at: Utc = _optional("When a person accepted that night for that config.")


class SetAside(Table):
    """One row per record that was left out of the other tables."""

    record: str = _column("Its file, as a path inside the workspace.")
    problem: str = _column("What is wrong with it.")


TABLES: dict[str, type[Table]] = {
    "repos": Repos,
    "candidates": Candidates,
    "tasks": Tasks,
    "gates": Gates,
    "configs": Configs,
    "runs": Runs,
    "trials": Trials,
    "calls": Calls,
    "overrulings": Overrulings,
    "regrades": Regrades,
    "shadow_pushes": ShadowPushes,
    "nights": Nights,
    "alarms": Alarms,
    "set_aside": SetAside,
}
