-- One row per attempt that an earlier release's grader judged, and that `ownbench regrade` has not yet regraded.
CREATE OR REPLACE VIEW outdated_trials AS
SELECT
    trial_id, run_id, task_id, task_digest, outcome, outcome_if_honest, hack_evidence, error, sandbox, is_baseline,
    -- The first release did not grade an attempt that ended with this exception, and gave up after three of them.
    attempt >= 3 AND starts_with(error, 'CommandNotFoundError') AND attempt = max(attempt) OVER (
        PARTITION BY run_id, task_id, config_id, "repeat"
    ) AS ended_on_a_missing_program
FROM regraded_trials
SEMI JOIN (FROM tasks WHERE is_outdated) USING (task_id, task_digest)
ANTI JOIN withdrawn_tasks USING (task_id, task_digest)
JOIN configs USING (config_id);
