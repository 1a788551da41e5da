-- One row for the given trial, as its latest regrade left it, with its first outcome and its final one.
SELECT
    regraded_trials.*, name, sandbox, score_of(judged.outcome) AS score, judged.outcome AS final_outcome,
    trials.outcome AS first_outcome, regraded_at, log AS regrade_log, results AS regrade_results
FROM regraded_trials JOIN configs USING (config_id) JOIN judged_trials AS judged USING (trial_id)
JOIN trials USING (trial_id) LEFT JOIN regrades USING (trial_id)
WHERE trial_id = ? ORDER BY regraded_at DESC LIMIT 1
