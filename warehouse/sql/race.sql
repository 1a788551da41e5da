-- One row per pair of configs in a race: the chance that `b` would be this far behind on these same tasks, if it
-- were as good on them as `a`. More repeats add no task, so only the noise of rerunning counts.
CREATE MACRO race_in(common_rates) AS TABLE
WITH noise AS (
    SELECT config_id, avg(k) AS repeats, (rerun_margin_95(p, k) / 1.96) ** 2 AS variance
    FROM query_table(common_rates)
    GROUP BY config_id
)

SELECT
    a_id,
    b_id,
    a_place,
    -- That noise is unknown after a single repeat, so the more cautious paired t-test is used then.
    coalesce(
        t_tails(difference / sqrt(a.variance + b.variance + 1 / least(a.repeats, b.repeats) / tasks ** 2), tasks - 1),
        p_value
    ) / 2 AS chance
FROM comparisons_in(common_rates, 0)
JOIN noise AS a ON a.config_id = a_id
JOIN noise AS b ON b.config_id = b_id;
