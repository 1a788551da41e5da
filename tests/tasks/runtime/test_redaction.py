import pytest

from ownbench.tasks.runtime.redaction import redact


def test_a_secret_that_contains_another_is_hidden_whole_and_an_empty_one_is_ignored():
    assert redact("sent abc and abcdef", {"abc": "$SHORT", "abcdef": "$LONG", "": "$EMPTY"}) == "sent $SHORT and $LONG"


@pytest.mark.parametrize("credentials", ["token", "me:pass", "me:p@ss", "me:p?s#s"])
@pytest.mark.parametrize("scheme", ["https:", ""])
def test_the_credentials_in_a_url_are_hidden(scheme, credentials):
    assert redact(f"{scheme}//{credentials}@a.test/x@y me@a.test", {}) == f"{scheme}//****@a.test/x@y me@a.test"
