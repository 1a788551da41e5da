"""Refuses a table whose rewards are on another scale, since leaving those rows out would keep only one outcome."""

import polars as pl

from ownbench.schemas.errors import UsageError
from ownbench.tasks.importing.report import PLACE

# Such rows are mostly failures, so each one that is left out raises the accuracy.
MAX_SHARE_OF_WORDS = 0.02


def require_rewards_from_0_to_1(rows: pl.DataFrame, written: pl.Series) -> None:
    """A stray value among sound ones passes. `written` holds the rewards as the table spells them."""
    reward, text = pl.col("reward"), pl.col("written")
    is_high, is_low, is_word = reward > 1, reward < 0, reward.is_null() & text.is_not_null()
    passes, failures = reward.is_between(0, 1, closed="right").sum(), reward.is_between(0, 1, closed="left").sum()
    is_off_scale = (
        (is_high & (is_high.sum() > passes))
        | (is_low & (is_low.sum() > failures))
        | (is_word & text.is_duplicated() & (is_word.sum() > pl.min_horizontal(passes, failures)))
        | (is_word & (is_word.sum() > pl.max_horizontal(1, MAX_SHARE_OF_WORDS * pl.len())))
    )
    # Configs may come from several tools, each with a scale of its own.
    in_a_config = (is_off_scale & (pl.len() > 1)).over("name")
    odd = rows.select(PLACE, "name", "reward", written=written.cast(pl.String)).filter(is_off_scale | in_a_config)
    if odd.height:
        raise UsageError(
            f"the rewards are not all from 0 to 1: {odd[PLACE][0]} has `{odd['written'][0][:60]}`. Without such rows "
            "the accuracy would be wrong, so nothing was imported.",
            "write 1 for a pass and 0 for a failure; divide a score out of 100 by 100, or write it with a % sign",
        )
