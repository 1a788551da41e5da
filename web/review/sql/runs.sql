-- One row per run, newest first, with its progress and cost. $1 picks one run, or is NULL for all.
SELECT
    runs.*, k * len(config_ids) * len(task_digests) AS planned, count(score_of(outcome)) AS scored,
    count(*) FILTER (outcome = 'hack') AS hacks, count(*) FILTER (outcome = 'env_error') AS env_errors,
    sum(coalesce(cost_usd, known_cost_usd)) AS cost_usd
FROM runs LEFT JOIN judged_trials USING (run_id)
WHERE $1::VARCHAR IS NULL OR run_id = $1 GROUP BY ALL ORDER BY runs.started_at DESC
