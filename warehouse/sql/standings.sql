-- One row per config, over the runs named or, given none, over its latest run.
-- Configs are scored on the tasks that they all have; if there is none, each is scored on its own.
CREATE MACRO standings(run_ids, errors_as_failures) AS TABLE
WITH config_runs AS (
    SELECT DISTINCT config_id, run_id, runs.started_at
    FROM trials
    JOIN runs USING (run_id)
    WHERE outcome <> 'cancelled'
),

chosen_runs AS (
    SELECT config_id, run_id, started_at
    FROM config_runs
    QUALIFY CASE
        WHEN len(run_ids) > 0 THEN list_contains(run_ids, run_id)
        ELSE row_number() OVER (PARTITION BY config_id ORDER BY started_at DESC, run_id DESC) = 1
    END
),

attempts AS (
    SELECT
        trials.* REPLACE (coalesce(scored_trials.outcome, trials.outcome) AS outcome),
        scored_trials.score,
        chosen_runs.started_at AS run_started_at
    FROM trials
    JOIN chosen_runs USING (config_id, run_id)
    LEFT JOIN scored_trials USING (trial_id)
),

-- Versions of one task are never pooled: of those in a config's runs, the latest stands.
latest_versions AS (
    SELECT config_id, task_id, arg_max(task_digest, run_started_at) AS task_digest
    FROM attempts
    WHERE outcome <> 'cancelled'
    GROUP BY config_id, task_id
),

-- One row per repeat that counts. A repeat has at most one scored attempt.
repeats AS (
    SELECT
        config_id,
        task_id,
        task_digest,
        coalesce(max(score), 0) AS score,
        bool_or(outcome = 'hack') AS is_hack,
        max(cost_usd) FILTER (WHERE score IS NOT NULL) AS cost_usd,
        max(agent_seconds) FILTER (WHERE score IS NOT NULL) AS agent_seconds
    FROM attempts
    JOIN latest_versions USING (config_id, task_id, task_digest)
    GROUP BY config_id, run_id, task_id, task_digest, "repeat"
    HAVING count(score) > 0 OR (errors_as_failures AND bool_or(outcome = 'env_error'))
),

task_rates AS (
    SELECT config_id, task_id, task_digest, avg(score) AS p, count(*) AS k
    FROM repeats
    GROUP BY config_id, task_id, task_digest
),

common_tasks AS (
    SELECT task_id, task_digest
    FROM task_rates
    GROUP BY task_id, task_digest
    HAVING count(*) = (SELECT count(DISTINCT config_id) FROM task_rates)
),

ranked_tasks AS (
    SELECT task_id, task_digest FROM common_tasks
    UNION
    SELECT task_id, task_digest FROM task_rates WHERE NOT EXISTS (SELECT 1 FROM common_tasks)
),

over_tasks AS (
    SELECT
        config_id,
        count(*) AS tasks,
        list(task_id ORDER BY task_id) AS task_ids,
        avg(p) AS accuracy,
        rerun_margin_95(p, k) AS rerun_margin,
        task_low_95(p) AS task_low,
        task_high_95(p) AS task_high
    FROM task_rates
    JOIN ranked_tasks USING (task_id, task_digest)
    GROUP BY config_id
),

over_repeats AS (
    SELECT
        config_id,
        count(*) AS trials,
        avg(is_hack::DOUBLE) AS hack_rate,
        avg(cost_usd) AS cost_per_task_usd,
        count(cost_usd) / count(*) AS cost_coverage,
        median(agent_seconds) AS median_agent_seconds
    FROM repeats
    JOIN ranked_tasks USING (task_id, task_digest)
    GROUP BY config_id
),

over_attempts AS (
    SELECT
        config_id,
        count(DISTINCT (task_id, task_digest)) AS tasks_attempted,
        count(*) FILTER (WHERE outcome = 'env_error') AS env_errors,
        sum(cost_usd) AS total_cost_usd
    FROM attempts
    GROUP BY config_id
),

latest AS (
    SELECT config_id, arg_max(run_id, started_at) AS run_id FROM chosen_runs GROUP BY config_id
)

SELECT
    name,
    config_id,
    run_id,
    coalesce(tasks, 0) AS tasks,
    coalesce(trials, 0) AS trials,
    accuracy,
    rerun_margin,
    task_low,
    task_high,
    hack_rate,
    env_errors,
    cost_per_task_usd,
    cost_coverage,
    total_cost_usd,
    median_agent_seconds,
    sandbox,
    tasks_attempted - coalesce(tasks, 0) AS tasks_left_out,
    EXISTS (SELECT 1 FROM common_tasks) AS on_common_tasks,
    task_ids
FROM latest
JOIN configs USING (config_id)
JOIN over_attempts USING (config_id)
LEFT JOIN over_tasks USING (config_id)
LEFT JOIN over_repeats USING (config_id)
ORDER BY accuracy DESC NULLS LAST, name, sandbox, config_id;
