-- One row per repository: the share of its merged pull requests that the given tasks represent.
CREATE OR REPLACE MACRO coverage_of(task_ids) AS TABLE
WITH examined AS (
    SELECT
        repo,
        count(DISTINCT task_id) FILTER (list_contains(task_ids, task_id)) AS tasks,
        -- A task whose commit was rewritten has two candidates.
        count(DISTINCT coalesce(task_id, merge_commit)) AS examined_prs,
        min(merged_at) AS first_merged_at,
        max(merged_at) AS last_merged_at
    FROM candidates
    WHERE NOT is_branch_merge
    GROUP BY repo
)

SELECT
    examined.*,
    tasks / examined_prs AS share_of_examined,
    -- Earlier builds may have read another branch than the latest did.
    CASE WHEN merged_prs >= examined_prs THEN merged_prs END AS merged_prs,
    CASE WHEN merged_prs >= examined_prs THEN tasks / merged_prs END AS share_of_merged
FROM examined
LEFT JOIN repos USING (repo)
ORDER BY repo;

-- One row per repository, for the valid tasks that nobody has rejected.
CREATE OR REPLACE VIEW coverage AS
FROM coverage_of((SELECT list(task_id) FROM tasks WHERE is_current AND status IN ('pending', 'approved')));
