"""Refuses a table whose rewards are not on a scale of 0 to 1, since dropping those rows would bias the accuracy."""

import polars as pl

from ownbench.schemas.errors import UsageError
from ownbench.tasks.importing.report import LOCATION

# Rows with a word for a reward are mostly failures, so each one that is dropped raises the accuracy.
MAX_SHARE_OF_WORDS = 0.02


def require_rewards_from_0_to_1(rows: pl.DataFrame, written: pl.Series) -> None:
    """Raises an error if the rewards are on another scale. A stray value among valid ones is tolerated.

    `written` holds the rewards as they are written in the table.
    """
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
    off_scale = rows.select(LOCATION, "name", "reward", written=written.cast(pl.String)).filter(
        is_off_scale | in_a_config
    )
    if off_scale.height:
        raise UsageError(
            f"the rewards are not all from 0 to 1: {off_scale[LOCATION][0]} has `{off_scale['written'][0][:60]}`. "
            "Dropping such rows would make the accuracy wrong, so nothing was imported.",
            "write 1 for a pass and 0 for a failure; divide a score out of 100 by 100, or write it with a % sign",
        )
