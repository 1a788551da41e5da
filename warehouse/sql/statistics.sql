-- Aggregate functions over one row per task, where p is the share of the task's k scored trials that pass.
-- docs/reference/results.md explains the methods.

-- The variance of one trial of a task; null for a task with a single trial.
CREATE OR REPLACE MACRO trial_variance(p, k) AS p * (1 - p) * k / nullif(k - 1, 0);

-- The 95% margin of the accuracy if the same tasks were run again.
-- A task with a single trial is taken to vary as much as the others do on average.
CREATE OR REPLACE MACRO rerun_margin_95(p, k) AS
    1.96 / nullif(count(p), 0) * sqrt(
        sum(trial_variance(p, k) / k) + count(p) FILTER (WHERE k = 1) * avg(trial_variance(p, k))
    );

-- Agresti and Coull's interval, extended to shares: two passed and two failed tasks join the sample.
CREATE OR REPLACE MACRO padded_mean(p) AS (sum(p) + 2) / (count(p) + 4);

CREATE OR REPLACE MACRO padded_margin(p) AS
    1.96 * sqrt(((sum(p * p) + 2) / (count(p) + 4) - pow(padded_mean(p), 2)) / (count(p) + 3));

CREATE OR REPLACE MACRO task_low_95(p) AS
    CASE WHEN count(p) > 0 THEN greatest(0, least(avg(p), padded_mean(p) - padded_margin(p))) END;

CREATE OR REPLACE MACRO task_high_95(p) AS
    CASE WHEN count(p) > 0 THEN least(1, greatest(avg(p), padded_mean(p) + padded_margin(p))) END;

-- The chance that k of n trials, drawn without replacement, all come from a given set of c trials.
CREATE OR REPLACE MACRO all_among(c, n, k) AS CASE
    WHEN c < k THEN 0
    WHEN c = n THEN 1
    ELSE exp(lgamma(c + 1) - lgamma(c - k + 1) - lgamma(n + 1) + lgamma(n - k + 1))
END;

-- The mean cost of a trial. For each task, `priced` trials have a known cost, and `cost_usd` is their mean.
CREATE OR REPLACE MACRO cost_per_task_of(cost_usd, priced) AS sum(cost_usd * priced) / nullif(sum(priced), 0);

-- The share of the scored trials whose cost is known.
CREATE OR REPLACE MACRO cost_coverage_of(priced, k) AS sum(priced) / sum(k);

-- A cost that is known for under half of a config's trials is shown, but is never used to choose a config.
CREATE OR REPLACE MACRO is_priced_enough(cost_coverage) AS coalesce(cost_coverage >= 0.5, false);
