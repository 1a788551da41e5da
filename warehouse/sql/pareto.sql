-- One row per config that no other beats on both accuracy and cost. Baselines and unknown costs are left out.
CREATE OR REPLACE VIEW pareto AS
FROM leaderboard WHERE on_frontier ORDER BY cost_per_task_usd;
