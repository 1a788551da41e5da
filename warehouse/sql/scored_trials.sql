-- One row per trial that counts, with its outcome and its score after any overruling.
CREATE VIEW scored_trials AS
WITH verdicts AS (
    SELECT trial_id, arg_max(is_hack, overruled_at) AS is_hack FROM overrulings GROUP BY trial_id
),

judged AS (
    SELECT trials.* REPLACE (
        CASE
            WHEN is_hack IS NULL OR outcome IN ('env_error', 'cancelled') THEN outcome
            WHEN is_hack THEN 'hack'
            ELSE coalesce(outcome_if_honest, outcome)
        END AS outcome
    )
    FROM trials
    LEFT JOIN verdicts USING (trial_id)
)

SELECT
    judged.*,
    configs.name,
    (judged.outcome = 'pass')::DOUBLE AS score
FROM judged
JOIN configs USING (config_id)
WHERE judged.outcome IN ('pass', 'fail', 'timeout', 'hack');
