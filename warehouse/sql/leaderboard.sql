-- The results of each config's latest run are computed once, at load time, since most commands read them.
-- A table whose name ends in `_strict` scores environment errors as failures.
CREATE SCHEMA IF NOT EXISTS latest;
CREATE OR REPLACE TABLE latest.rates AS FROM task_rates_of([]::VARCHAR[], false);
CREATE OR REPLACE TABLE latest.common_rates AS FROM in_common('latest.rates');
CREATE OR REPLACE TABLE latest.board AS FROM standings_in('latest.common_rates', []::VARCHAR[]);
CREATE OR REPLACE TABLE latest.rates_strict AS FROM task_rates_of([]::VARCHAR[], true);
CREATE OR REPLACE TABLE latest.common_rates_strict AS FROM in_common('latest.rates_strict');
CREATE OR REPLACE TABLE latest.board_strict AS FROM standings_in('latest.common_rates_strict', []::VARCHAR[]);

-- One row per config, from its latest run, on the tasks that all configs have in common.
CREATE OR REPLACE VIEW leaderboard AS
SELECT * EXCLUDE task_ids FROM latest.board;

-- One row per pair of the leaderboard's configs, with p-values that are corrected for how many pairs there are.
CREATE OR REPLACE VIEW comparisons AS
SELECT a.name AS a, b.name AS b, pairs.* EXCLUDE (a_place, b_place)
FROM comparisons_in('latest.common_rates', 0.05) AS pairs
JOIN configs AS a ON a.config_id = a_id
JOIN configs AS b ON b.config_id = b_id
ORDER BY a_place, b_place;
