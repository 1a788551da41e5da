"""Lists errors and refusals as Anthropic's docs and OpenAI's SDK give them, each with the API that sends it."""

from support.provider import Answer, Failure

WORKSPACE_LIMIT = Failure(
    400,
    "You have reached your specified workspace API usage limits. You will regain access on 2027-01-01 at 00:00 UTC.",
    details={"type": "invalid_request_error"},
)
MONTHLY_CAP = Failure(
    429,
    "Your organization has crossed its monthly API usage threshold.",
    details={"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}},
)
OUTPUT_LIMIT = Failure(
    400,
    "Could not finish the message because max_tokens or model output limit was reached.",
    details={"type": "invalid_request_error", "param": None, "code": None},
)
REFUSAL = Answer(text="I cannot help with that.", is_refusal=True)


def coded(status, code):
    """Returns an OpenAI error that can be recognised only by its code, not by its message."""
    return Failure(status, "The request was not completed.", details={"code": code})


SPEND_LIMITS = [
    ("messages", WORKSPACE_LIMIT),
    ("messages", MONTHLY_CAP),
    ("chat/completions", coded(429, "insufficient_quota")),
    ("responses", coded(429, "project_spend_limit_exceeded")),
    ("responses", coded(200, "credit_balance_exhausted")),
    ("responses", coded(200, "organization_spend_limit_exceeded")),
    ("responses", coded(200, "project_spend_limit_exceeded")),
]
REFUSALS = [
    ("messages", REFUSAL),
    ("chat/completions", REFUSAL),
    ("responses", REFUSAL),
    ("chat/completions", coded(400, "cyber_policy")),
    ("responses", coded(403, "misalignment_policy_violation")),
    ("responses", coded(200, "cyber_policy")),
    ("responses", coded(200, "bio_policy")),
    ("responses", coded(200, "misalignment_policy_violation")),
]
