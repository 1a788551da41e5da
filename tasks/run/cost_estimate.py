"""What a run is likely to cost, before it spends anything."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from ownbench.schemas.settings import BudgetSettings
from ownbench.tasks.agents.resolve import ResolvedConfig
from ownbench.tasks.llm.catalog import retirement_notice
from ownbench.tasks.llm.prices import Tokens, cost_of
from ownbench.tasks.trial.spec import TrialSpec
from ownbench.warehouse import query
from ownbench.warehouse.workspace import Workspace

GUESS = "a guess"
# For a config that has never run. Each call resends a cached context.
TYPICAL_CALLS = 30
TYPICAL_CALL = Tokens(input_tokens=30_000, output_tokens=500, cached_tokens=28_000, cache_write_tokens=2_000)
_PAST = """
    SELECT list(cost_usd) AS costs FROM scored_trials JOIN configs USING (config_id)
    WHERE harness = ? AND model = ? AND effort IS NOT DISTINCT FROM ? AND cost_usd IS NOT NULL
"""


@dataclass(frozen=True)
class CostEstimate:
    name: str
    harness: str
    model: str | None
    effort: str | None
    trials: int
    likely_cost_usd: float | None
    basis: str


def estimate_cost(
    workspace: Workspace,
    resolved_configs: Sequence[ResolvedConfig],
    trial_specs: Sequence[TrialSpec],
    caps: BudgetSettings,
) -> list[CostEstimate]:
    counts, cost_estimates = Counter(trial_spec.config for trial_spec in trial_specs), []
    for resolved_config in resolved_configs:
        config = resolved_config.config
        each, basis = _cost_of_one(workspace, resolved_config)
        if each is not None and caps.trial_usd is not None and each > caps.trial_usd:
            each, basis = caps.trial_usd, "`trial_usd`"
        total = None if each is None else round(each * counts[config], 6)
        cost_estimates.append(
            CostEstimate(config.name, config.harness, config.model, config.effort, counts[config], total, basis)
        )
    return cost_estimates


def retired_models(resolved_configs: Sequence[ResolvedConfig]) -> Iterator[str]:
    """A warning for each config with a model that is past its end date. An endpoint of one's own may still serve it."""
    for resolved_config in resolved_configs:
        for notice in filter(None, map(retirement_notice, resolved_config.config_spec.models)):
            yield f"{resolved_config.config.name} uses {notice}"


def likely_total_usd(cost_estimates: Sequence[CostEstimate]) -> float:
    """Leaves out the configs that have no price."""
    return sum(row.likely_cost_usd or 0 for row in cost_estimates)


def summary(cost_estimates: Sequence[CostEstimate], caps: BudgetSettings) -> str:
    known = likely_total_usd(cost_estimates)
    unpriced = ", ".join(row.name for row in cost_estimates if row.likely_cost_usd is None)
    if unpriced and not known:
        return f"The likely cost is unknown, as there is no price for {unpriced}."
    rest = f", and an unknown sum for {unpriced}" if unpriced else ""
    guess = " (a guess, until a config has run)" if any(row.basis == GUESS for row in cost_estimates) else ""
    limits = ", ".join(f"`{name}` = {usd:g}" for name, usd in caps.model_dump(exclude_none=True).items())
    return f"The likely cost is ${known:,.2f} at list prices{guess}{rest}. Caps: {limits or 'none'}."


def _cost_of_one(workspace: Workspace, resolved_config: ResolvedConfig) -> tuple[float | None, str]:
    config = resolved_config.config
    if config.model is None:
        return 0, "no model"
    with query.connect(workspace) as database:
        costs = query.rows(database, _PAST, [config.harness, config.model, config.effort])[0]["costs"]
    if costs:
        return fmean(costs), f"{len(costs)} earlier trial(s)"
    typical = cost_of(TYPICAL_CALL, resolved_config.config_spec.models[0])
    return (TYPICAL_CALLS * typical.usd, GUESS) if typical else (None, "no price")
