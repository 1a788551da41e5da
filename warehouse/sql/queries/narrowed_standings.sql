-- One row per config in `narrowed`, with its accuracy and cost. The most accurate comes first.
SELECT
    name, config_id, count(*) AS tasks, avg(p) AS accuracy, task_low_95(p) AS task_low, task_high_95(p) AS task_high,
    cost_per_task_of(cost_usd, priced) AS cost_per_task_usd,
    cost_coverage_of(priced, k) AS cost_coverage,
    is_priced_enough(cost_coverage) AS is_priced
FROM narrowed JOIN configs USING (config_id)
GROUP BY name, config_id
ORDER BY round(accuracy, 9) DESC, cost_per_task_usd NULLS LAST, config_id
