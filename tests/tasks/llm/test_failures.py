import pytest

from ownbench.schemas.errors import UsageError
from ownbench.tasks.llm.failures import Failure, ProviderError, explain, failure_of


@pytest.mark.parametrize(
    ("status", "body", "failure"),
    [
        (400, "prompt is too long: 210000 tokens > 200000 maximum", "context full"),
        (200, '{"code": "context_length_exceeded"}', "context full"),
        (400, "It violates our usage policy", "prompt refused"),
        (503, "The moderation service is unavailable", "transient"),
        (400, "Your credit balance is too low", "no credit"),
        (429, '{"code": "insufficient_quota"}', "no credit"),
        (413, "<html>413 Request Entity Too Large</html>", "request refused"),
        (400, "context_window_x: Extra inputs are not permitted", "request refused"),
        (200, '{"error": {"code": "new", "message": "content filter service timed out"}}', "transient"),
        (429, "Shorten the context length, or try later", "transient"),
        (200, '{"type": "overloaded_error"}', "transient"),
        (400, "x is not a valid model ID", "unknown model"),
        (400, "tools.0: unknown field", "request refused"),
        (400, "The moderation parameter is unknown", "request refused"),
        (
            400,
            '{"error": {"code": "cyber_policy", "message": "Mind the context window."}}',
            "prompt refused",
        ),
        (200, '{"error": {"code": "rate_limit_exceeded", "message": "Add to your credit balance."}}', "transient"),
        (200, '{"error": {"code": "server_error", "message": "The content filter is down."}}', "transient"),
        (200, '{"error": {"code": 402, "message": "Insufficient credits."}}', "no credit"),
        (200, '{"error": {"code": {"of": "next year"}}}', "transient"),
    ],
)
def test_an_error_is_classified_by_its_code_wording_and_status(status, body, failure):
    assert failure_of(status, body) == failure


@pytest.mark.parametrize(
    ("failure", "cause", "fix"),
    [
        (Failure.KEY, "the key for own/m is missing or was refused by https://a.test (HTTP 400)", "in OWN_KEY"),
        (Failure.MODEL, "https://a.test has no model own/m", "`endpoint` under [author] in ownbench.toml"),
        (Failure.ACCOUNT, "the account for own/m has no credit", "add credit"),
        (Failure.UNREACHABLE, "https://a.test cannot be reached", "your proxy"),
        (Failure.REQUEST, "own/m cannot be used (request refused, HTTP 400: sk-123)", "can call tools"),
    ],
)
def test_a_failure_is_explained_and_the_message_about_a_refused_key_is_left_out(failure, cause, fix):
    place = {"model": "own/m", "endpoint": "https://a.test", "key_variable": "OWN_KEY", "section": "under [author]"}
    error = explain(ProviderError(failure, 400, "sk-123"), lead="the author is stopped", **place)
    assert error.cause.startswith(f"the author is stopped: {cause}")
    assert fix in error.fix
    assert ("sk-123" in error.cause) == (failure is not Failure.KEY)
    assert isinstance(error, UsageError) == (failure is Failure.MODEL)
