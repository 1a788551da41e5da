-- One row per config that could be recommended. It is comparable if it has at least half of the tasks of the config
-- with the most. A config with fewer would shrink the set of tasks on which all the others are judged.
WITH own AS (FROM rates SEMI JOIN (FROM board WHERE NOT (is_baseline OR is_superseded)) USING (config_id)),

widest AS (FROM own WHERE config_id = (SELECT config_id FROM own GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 1))

SELECT own.config_id, name, count(*) AS tasks, 2 * count(widest.k) >= (SELECT count(*) FROM widest) AS is_comparable
FROM own JOIN configs USING (config_id) LEFT JOIN widest USING (task_id, task_digest)
GROUP BY own.config_id, name
ORDER BY name
