-- One row per task: whether it tells the configs apart. Baselines are left out.
CREATE OR REPLACE MACRO task_health_in(rates) AS TABLE
WITH pooled AS (
    SELECT
        task_id,
        task_digest,
        count(*) AS configs,
        sum(passes) / sum(k) AS pass_rate,
        min(p) AS lowest,
        max(p) AS highest,
        -- Pearson's chi-squared, for the hypothesis that each config passes the task equally often.
        (sum(k * p * p) - sum(k) * pass_rate ** 2) / nullif(pass_rate * (1 - pass_rate), 0) AS chi_squared,
        2 / 9 / nullif(count(*) - 1, 0) AS shrink
    FROM query_table(rates)
    SEMI JOIN (FROM configs WHERE NOT is_baseline) USING (config_id)
    GROUP BY task_id, task_digest
)

SELECT
    * EXCLUDE (chi_squared, shrink),
    CASE
        WHEN lowest = 1 THEN 'every config passes'
        WHEN highest = 0 THEN 'no config passes'
        -- Wilson and Hilferty's approximation of chi-squared's 95th percentile.
        WHEN chi_squared > (configs - 1) * (1 - shrink + 1.645 * sqrt(shrink)) ** 3 THEN 'tells configs apart'
        ELSE 'mixed'
    END AS health
FROM pooled
ORDER BY pass_rate, task_id;

CREATE OR REPLACE TABLE latest.health AS FROM task_health_in('latest.rates');
CREATE OR REPLACE TABLE latest.health_strict AS FROM task_health_in('latest.rates_strict');

CREATE OR REPLACE VIEW task_health AS FROM latest.health;
