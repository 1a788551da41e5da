-- One row per attempt of a config (the first parameter) in a list of runs (the second), on tasks that still count.
SELECT task_id, task_digest, score_of(outcome), cost_usd, model, answering_model
FROM judged_trials JOIN configs USING (config_id)
ANTI JOIN withdrawn_tasks USING (task_id, task_digest)
WHERE name = ? AND list_contains(?::VARCHAR[], run_id) AND outcome <> 'cancelled'
