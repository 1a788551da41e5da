import os
from contextlib import ExitStack

import pytest

from ownbench.tasks.sandbox.hide_secrets import secrets_hidden, without_secrets


@pytest.mark.parametrize(
    ("name", "is_hidden"),
    [
        ("ANTHROPIC_BASE_URL", True),
        ("CODEX_HOME", True),
        ("MAX_THINKING_TOKENS", True),
        ("AWS_BEARER_TOKEN_BEDROCK", True),
        ("ANY_VENDOR_API_KEY", True),
        ("PREFECT_API_KEY", False),
        ("GH_TOKEN", False),
        ("MY_OPENAI_NOTES", False),
    ],
)
def test_only_the_variables_that_adapters_read_are_hidden(monkeypatch, name, is_hidden):
    monkeypatch.setenv(name, "value")
    with secrets_hidden(()):
        assert (name not in os.environ) == is_hidden
    assert os.environ[name] == "value"


def test_a_variable_that_a_sandbox_needs_stays_unless_it_is_also_a_models_key(monkeypatch):
    for name in ("DAYTONA_API_KEY", "SHARED_API_KEY"):
        monkeypatch.setenv(name, "value")
    with secrets_hidden({"SHARED_API_KEY"}, except_for={"DAYTONA_API_KEY", "SHARED_API_KEY"}):
        assert ("DAYTONA_API_KEY" in os.environ, "SHARED_API_KEY" in os.environ) == (True, False)


def test_keys_stay_hidden_until_the_last_of_two_overlapping_attempts_ends(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "value")
    with ExitStack() as first, ExitStack() as second:
        first.enter_context(secrets_hidden(()))
        second.enter_context(secrets_hidden(()))
        first.close()
        assert "OPENAI_API_KEY" not in os.environ
    assert os.environ["OPENAI_API_KEY"] == "value"


def test_keys_come_back_after_an_error(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "value")
    with pytest.raises(RuntimeError), secrets_hidden(()):
        raise RuntimeError
    assert os.environ["OPENAI_API_KEY"] == "value"


def test_a_key_that_was_unset_between_two_runs_does_not_come_back(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "value")
    with secrets_hidden(()):
        pass
    monkeypatch.delenv("OPENAI_API_KEY")
    with secrets_hidden(()):
        pass
    assert "OPENAI_API_KEY" not in os.environ


def test_a_secret_is_dropped_under_any_name_unless_it_is_short_enough_to_be_an_ordinary_value(monkeypatch):
    for name, value in {"DB_PASSWORD": "12345678", "USE_KEYRING": "enabled", "PROJECT": "a-long-name"}.items():
        monkeypatch.setenv(name, value)
    ordinary = {"MODE": "enabled", "NAME": "a-long-name", "OPENAI_API_KEY": "the gateway's token"}
    assert without_secrets(ordinary | {"COPIED": "12345678"}) == ordinary
