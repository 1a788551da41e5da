-- One row per run and config, on all the tasks that the config was scored on in that run.
CREATE OR REPLACE VIEW history AS
WITH over_tasks AS (
    SELECT
        run_id,
        config_id,
        name,
        count(pass_rate) AS tasks,
        sum(trials)::BIGINT AS trials,
        avg(pass_rate) AS accuracy,
        rerun_margin_95(pass_rate, trials) AS rerun_margin,
        task_low_95(pass_rate) AS task_low,
        task_high_95(pass_rate) AS task_high,
        sum(hacks) / nullif(sum(trials), 0) AS hack_rate,
        sum(env_errors)::BIGINT AS env_errors
    FROM task_results
    GROUP BY run_id, config_id, name
),

over_trials AS (
    SELECT
        run_id,
        config_id,
        avg(cost_usd) AS cost_per_task_usd,
        count(cost_usd) / count(*) AS cost_coverage,
        median(agent_seconds) AS median_agent_seconds
    FROM scored_trials
    GROUP BY run_id, config_id
),

-- The total cost includes what was spent on withdrawn tasks.
spending AS (
    SELECT run_id, config_id, sum(coalesce(cost_usd, known_cost_usd)) AS total_cost_usd FROM trials GROUP BY ALL
)

SELECT runs.started_at, over_tasks.*, total_cost_usd, cost_per_task_usd, cost_coverage, median_agent_seconds
FROM over_tasks
JOIN runs USING (run_id)
JOIN spending USING (run_id, config_id)
LEFT JOIN over_trials USING (run_id, config_id)
ORDER BY runs.started_at, name;
