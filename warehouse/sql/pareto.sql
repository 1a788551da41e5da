-- One row per config that no other beats on both accuracy and cost. Baselines and unknown costs are left out.
CREATE VIEW pareto AS
WITH priced AS (
    SELECT leaderboard.*
    FROM leaderboard
    JOIN configs USING (config_id)
    WHERE NOT is_baseline AND cost_per_task_usd IS NOT NULL AND on_common_tasks
)

SELECT *
FROM priced AS config
WHERE NOT EXISTS (
    SELECT 1
    FROM priced AS rival
    WHERE rival.accuracy >= config.accuracy
        AND rival.cost_per_task_usd <= config.cost_per_task_usd
        AND (rival.accuracy > config.accuracy OR rival.cost_per_task_usd < config.cost_per_task_usd)
)
ORDER BY cost_per_task_usd;
