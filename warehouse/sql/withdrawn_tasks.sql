-- One row per version of a task whose trials count in no result.
CREATE OR REPLACE VIEW withdrawn_tasks AS
WITH awaiting_a_rerun AS (
    -- A task whose commit was rewritten still counts, like any earlier version, until its replacement has run.
    SELECT old.task_id
    FROM tasks AS old
    JOIN candidates USING (repo, merge_commit)
    JOIN tasks AS new ON new.task_id = candidates.task_id AND new.task_id <> old.task_id AND new.is_current
    WHERE new.status IN ('pending', 'approved') AND new.task_id NOT IN (SELECT task_id FROM trials)
)

SELECT task_id, task_digest, status
FROM tasks
WHERE status = 'rejected' OR (status = 'retired' AND task_id NOT IN (FROM awaiting_a_rerun));
