-- One row per config, from its latest run, on the tasks that all configs have in common.
CREATE VIEW leaderboard AS
SELECT * EXCLUDE task_ids FROM standings([]::VARCHAR[], false);
