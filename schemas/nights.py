"""The records of nights, and of what a person said to their alarms."""

from enum import StrEnum
from typing import Self

from ownbench.schemas.records import Frozen, LogEntry

LARGE_DROP = 0.25
"""A night on which accuracy fell this far is never called steady."""


class NightVerdict(StrEnum):
    STEADY = "steady"
    REGRESSED = "regressed"
    TOO_FEW_TRIALS = "too_few_trials"
    NO_BASELINE = "no_baseline"
    NOT_MEASURED = "not_measured"


class AlarmKind(StrEnum):
    REGRESSION = "regression"
    COST = "cost"
    ENV_ERRORS = "env_errors"
    MODEL = "model"
    SHADOW_PUSH = "shadow_push"
    RETIRED = "retired"
    NO_TASKS = "no_tasks"
    BUDGET = "budget"
    FAILURE = "failure"

    @property
    def awaits_a_person(self) -> bool:
        """Whether it keeps its night out of the config's baseline until it is accepted."""
        return self in (AlarmKind.REGRESSION, AlarmKind.COST, AlarmKind.ENV_ERRORS, AlarmKind.MODEL)


class Alarm(Frozen):
    kind: AlarmKind
    name: str | None = None
    """The config's, if it is about one."""
    detail: str


class Fall(Frozen):
    task_id: str
    baseline_rate: float
    rate: float

    @property
    def is_a_flip(self) -> bool:
        return self.baseline_rate > 0.5 > self.rate


class ConfigNight(Frozen):
    """One config against its baseline. The rates are over the tasks in common."""

    name: str
    config_id: str
    verdict: NightVerdict
    baseline_run_ids: tuple[str, ...] = ()
    tasks: int = 0
    accuracy: float | None = None
    baseline_accuracy: float | None = None
    p_value: float | None = None
    cost_per_task_usd: float | None = None
    baseline_cost_per_task_usd: float | None = None
    falls: tuple[Fall, ...] = ()
    """The tasks that flipped or, in a regression with none, those that fell most."""
    changes: tuple[str, ...] = ()

    @property
    def fell_far(self) -> bool:
        return round((self.baseline_accuracy or 0) - (self.accuracy or 0), 9) >= LARGE_DROP


class Night(LogEntry):
    pattern = "records/nights/*.json"

    run_id: str | None
    """None if no run came to its end."""
    configs: tuple[ConfigNight, ...] = ()
    alarms: tuple[Alarm, ...] = ()
    new_tasks: tuple[str, ...] = ()
    waiting_tasks: int = 0
    notes: tuple[str, ...] = ()

    def with_alarms(self, *more: Alarm) -> Self:
        return self.model_copy(update={"alarms": (*self.alarms, *more)})

    def has(self, kind: AlarmKind) -> bool:
        return any(alarm.kind is kind for alarm in self.alarms)

    @property
    def exit_status(self) -> int:
        return 3 if self.has(AlarmKind.REGRESSION) else 1 if self.has(AlarmKind.FAILURE) else 0

    @property
    def alarmed_names(self) -> set[str]:
        """Those whose baselines it stays out of until it is accepted."""
        return self.measured_names & {alarm.name for alarm in self.alarms if alarm.kind.awaits_a_person}

    @property
    def measured_names(self) -> set[str]:
        return {config.name for config in self.configs if config.verdict is not NightVerdict.NOT_MEASURED}


class Acceptance(LogEntry):
    """A person lets a night that raised an alarm into a config's baseline."""

    pattern = "records/acceptances/*.json"

    run_id: str
    name: str
    is_new_level: bool
    """If so, the nights before it leave the baseline of each test that raised an alarm."""
    reason: str | None = None
