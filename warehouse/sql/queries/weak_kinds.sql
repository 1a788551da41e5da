-- One row per value of the dimension $1 that has at least $2 tasks, and whose best config's accuracy is below $3.
SELECT value, name, tasks, accuracy, task_low, task_high
FROM breakdown_in('narrowed', $1)
WHERE value IS NOT NULL AND tasks >= $2
QUALIFY row_number() OVER (PARTITION BY value ORDER BY accuracy DESC, name) = 1 AND accuracy < $3
