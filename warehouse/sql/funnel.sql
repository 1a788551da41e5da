-- One row per repository and reason: where its examined pull requests ended.
CREATE OR REPLACE VIEW funnel AS
WITH failed_gates AS (
    SELECT task_id, task_digest, min(gate) AS gate
    FROM gates
    WHERE NOT passed
    GROUP BY task_id, task_digest
),

fates AS (
    SELECT
        candidates.repo,
        CASE
            WHEN NOT candidates.accepted THEN candidates.reason
            WHEN tasks.merge_commit <> candidates.merge_commit THEN 'replaced by a rewritten commit'
            WHEN tasks.status IN ('pending', 'approved') THEN 'valid task'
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
FROM fates
GROUP BY repo, reason
ORDER BY repo, reason <> 'valid task', candidates DESC, reason;
