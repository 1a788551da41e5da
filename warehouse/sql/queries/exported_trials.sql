-- One row per attempt, with its final outcome and the columns of its config, which `ownbench import` needs.
FROM judged_trials JOIN configs USING (config_id) ANTI JOIN withdrawn_tasks USING (task_id, task_digest)
ORDER BY run_id, trial_id
