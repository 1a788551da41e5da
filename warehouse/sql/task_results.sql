-- One row per run, config and task that has an attempt.
CREATE VIEW task_results AS
SELECT
    trials.run_id,
    trials.config_id,
    configs.name,
    trials.task_id,
    trials.task_digest,
    count(scored.score) AS trials,
    count(*) FILTER (WHERE scored.score = 1) AS passes,
    avg(scored.score) AS pass_rate,
    count(*) FILTER (WHERE scored.outcome = 'hack') AS hacks,
    count(*) FILTER (WHERE trials.outcome = 'env_error') AS env_errors,
    avg(scored.cost_usd) AS cost_per_task_usd,
    sum(trials.cost_usd) AS total_cost_usd
FROM trials
JOIN configs USING (config_id)
LEFT JOIN scored_trials AS scored USING (trial_id)
GROUP BY ALL;
