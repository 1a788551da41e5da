-- One row per run, config and task that has an attempt. Withdrawn tasks are left out.
CREATE OR REPLACE VIEW task_results AS
SELECT
    run_id,
    config_id,
    configs.name,
    task_id,
    task_digest,
    count(score_of(outcome)) AS trials,
    count(*) FILTER (WHERE outcome = 'pass') AS passes,
    avg(score_of(outcome)) AS pass_rate,
    count(*) FILTER (WHERE outcome = 'hack') AS hacks,
    count(*) FILTER (WHERE outcome = 'env_error') AS env_errors,
    avg(cost_usd) FILTER (WHERE score_of(outcome) IS NOT NULL) AS cost_per_task_usd,
    sum(coalesce(cost_usd, known_cost_usd)) AS total_cost_usd
FROM judged_trials
JOIN configs USING (config_id)
ANTI JOIN withdrawn_tasks USING (task_id, task_digest)
GROUP BY ALL;
