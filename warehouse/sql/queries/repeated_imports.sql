-- One row per config that has several imported runs which came with run ids of their own.
SELECT name, list(runs.run_id ORDER BY started_at) AS run_ids
FROM board JOIN (SELECT *, unnest(config_ids) AS config_id FROM runs) AS runs USING (config_id)
WHERE imported_at IS NOT NULL AND runs.run_id NOT LIKE 'import-%'
GROUP BY config_id, name HAVING count(*) > 1
ORDER BY name
