-- One row per trial that counts, with its outcome and its score after any overruling.
CREATE OR REPLACE VIEW scored_trials AS
SELECT judged_trials.*, configs.name, score_of(outcome) AS score
FROM judged_trials
JOIN configs USING (config_id)
ANTI JOIN withdrawn_tasks USING (task_id, task_digest)
WHERE score IS NOT NULL;
