-- One row per trial that counts, with its score.
CREATE VIEW scored_trials AS
SELECT
    trials.*,
    configs.name,
    (trials.outcome = 'pass')::DOUBLE AS score
FROM trials
JOIN configs USING (config_id)
WHERE trials.outcome IN ('pass', 'fail', 'timeout', 'hack');
