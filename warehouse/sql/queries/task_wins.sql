-- One row per task in `narrowed` on which one of its two configs passes more often. The largest lead comes first.
SELECT config_id, task_id, p - min(p) OVER (PARTITION BY task_id) AS lead
FROM narrowed QUALIFY lead > 0 ORDER BY lead DESC, task_id
