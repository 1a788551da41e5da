-- One row per repository and reason: how many of the examined pull requests ended that way.
CREATE OR REPLACE VIEW funnel AS
WITH failed_gates AS (
    SELECT task_id, task_digest, min(gate) AS gate
    FROM gates
    WHERE NOT passed
    GROUP BY task_id, task_digest
),

results AS (
    SELECT
        candidates.repo,
        coalesce(tasks.merge_commit <> candidates.merge_commit, false) AS is_replaced,
        coalesce(tasks.status IN ('pending', 'approved') AND NOT is_replaced, false) AS is_valid,
        CASE
            WHEN NOT candidates.accepted THEN candidates.reason
            WHEN is_replaced THEN 'replaced by a rewritten commit'
            WHEN is_valid THEN 'valid task'
            WHEN tasks.status = 'rejected' THEN 'rejected by a person'
            WHEN tasks.status = 'retired' THEN 'retired, as its reference no longer passes'
            ELSE coalesce('failed the gate ' || failed_gates.gate, 'its records were set aside')
        END AS reason
    FROM candidates
    LEFT JOIN tasks ON tasks.task_id = candidates.task_id AND tasks.is_current
    LEFT JOIN failed_gates
        ON failed_gates.task_id = tasks.task_id AND failed_gates.task_digest = tasks.task_digest
)

SELECT repo, reason, count(*) AS candidates, count(*) / sum(count(*)) OVER (PARTITION BY repo) AS share
FROM results
GROUP BY repo, reason, is_valid
ORDER BY repo, is_valid DESC, candidates DESC, reason;
