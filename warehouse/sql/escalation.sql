-- One row per config: the accuracy and cost of trying it first, and using the strong config only where it fails.
CREATE OR REPLACE MACRO escalations_in(common_rates, strong_id) AS TABLE
WITH costs AS (
    SELECT
        config_id,
        task_id,
        p,
        -- A task whose cost is unknown is given the mean cost of the config's other tasks.
        coalesce(cost_usd, avg(cost_usd) OVER (PARTITION BY config_id)) AS usd
    FROM query_table(common_rates)
    WHERE is_common
    QUALIFY is_priced_enough(sum(priced) OVER (PARTITION BY config_id) / sum(k) OVER (PARTITION BY config_id))
)

SELECT
    cheap.config_id,
    avg(cheap.p + (1 - cheap.p) * strong.p) AS accuracy,
    task_low_95(cheap.p + (1 - cheap.p) * strong.p) AS task_low,
    task_high_95(cheap.p + (1 - cheap.p) * strong.p) AS task_high,
    avg(1 - cheap.p) AS escalated_share,
    avg(cheap.usd + (1 - cheap.p) * strong.usd) AS cost_per_task_usd
FROM costs AS cheap
JOIN costs AS strong ON strong.task_id = cheap.task_id AND strong.config_id = strong_id
WHERE cheap.config_id <> strong_id
GROUP BY cheap.config_id
HAVING avg(cheap.usd) < avg(strong.usd)
ORDER BY cost_per_task_usd, accuracy DESC;

CREATE OR REPLACE MACRO escalations(strong_id) AS TABLE FROM escalations_in('latest.common_rates', strong_id);
