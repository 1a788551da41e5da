-- One row per attempt of the run $1 or else of the task $2, without the trial $3, up to $4 rows.
SELECT trial_id, task_id, name, config_id, outcome, "repeat"
FROM judged_trials JOIN configs USING (config_id)
WHERE outcome <> 'cancelled' AND (run_id = $1::VARCHAR OR task_id = $2::VARCHAR) AND trial_id IS DISTINCT FROM $3::VARCHAR
ORDER BY task_id, name, run_id DESC, "repeat", attempt
LIMIT $4
