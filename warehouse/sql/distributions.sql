-- Student's t distribution, in SQL so that the views and the commands share it. It is accurate to about three digits.

-- The chance that a normal value lies further from 0 than z: Abramowitz and Stegun's 26.2.17.
CREATE OR REPLACE MACRO _normal_series(u) AS
    u * (0.319381530 + u * (-0.356563782 + u * (1.781477937 + u * (-1.821255978 + u * 1.330274429))));
CREATE OR REPLACE MACRO normal_tails(z) AS
    2 * exp(-z * z / 2) / sqrt(2 * pi()) * _normal_series(1 / (1 + 0.2316419 * abs(z)));

-- Hill's transformation of t to a normal value (Communications of the ACM, algorithm 395).
CREATE OR REPLACE MACRO _hill(y, b) AS
    (((((-0.4 * y - 3.3) * y - 24) * y - 85.5) / (0.8 * y * y + 100 + b) + y + 3) / b + 1) * sqrt(y);

-- The two-sided p-value of t with df degrees of freedom.
CREATE OR REPLACE MACRO t_tails(t, df) AS CASE
    WHEN t IS NULL THEN NULL
    WHEN df = 1 THEN 1 - 2 / pi() * atan(abs(t))
    WHEN df = 2 THEN 1 - abs(t) / sqrt(2 + t * t)
    WHEN df > 2 THEN least(1, normal_tails(_hill((df - 0.5::DOUBLE) * ln(1 + t * t / df), 48 * pow(df - 0.5, 2))))
END;

-- The 97.5th percentile of t: exact up to four degrees of freedom, and then Abramowitz and Stegun's 26.7.5.
CREATE OR REPLACE MACRO t_95(df) AS CASE
    WHEN df BETWEEN 1 AND 4 THEN [12.7062, 4.30265, 3.18245, 2.77645][df::INTEGER]::DOUBLE
    WHEN df > 4 THEN 1.959964 + 2.372272 / df + 2.822499 / pow(df, 2) + 2.555850 / pow(df, 3) + 1.589534 / pow(df, 4)
END;
