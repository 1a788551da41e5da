-- One row per config that is behind a rival with a p-value below $2, with the best such rival. $1 is JSON.
WITH rates AS (
    SELECT true AS is_common, unnest(
        from_json($1, '[{"config_id": "TEXT", "task_id": "TEXT", "p": "DOUBLE", "k": "BIGINT"}]'), recursive := true
    )
)

SELECT b_id, arg_min(a_id, a_place) FROM race_in('rates') WHERE chance < $2 GROUP BY b_id
