"""What the table of models that litellm ships says of a model. Its file is read, since importing litellm is slow."""

import json
import re
from datetime import date
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from ownbench.schemas.records import now
from ownbench.schemas.settings.agents import ModelSettings

_TABLE = "litellm/model_prices_and_context_window_backup.json"
_FIRST_GPT_WITHOUT_TOOLS_IN_CHAT = (5, 6)


def end_date(model: ModelSettings) -> date | None:
    """The day on which its provider retires it, if that has been announced."""
    day = _entry(model.provider, model.api_name).get("deprecation_date")
    return date.fromisoformat(day) if day else None


def retirement_notice(model: ModelSettings) -> str | None:
    """The end of a sentence about a model that is past its end date."""
    if (day := end_date(model)) is None or day > now().date():
        return None
    return f"{model.model}, which was retired on {day} according to the installed price tables. Choose a current model."


def is_responses_only(name: str) -> bool:
    """Whether it is a model of OpenAI's that Chat Completions does not serve. The name has no provider."""
    return _entry("openai", name).get("mode") == "responses"


def needs_responses_for_tools(name: str) -> bool:
    """Whether it is a model of OpenAI's that can both reason and call tools only on the Responses API."""
    gpt = re.match(r"gpt-(\d)(?:\.(\d+))?\b", name)
    return bool(gpt and (int(gpt[1]), int(gpt[2] or 0)) >= _FIRST_GPT_WITHOUT_TOOLS_IN_CHAT) or is_responses_only(name)


def _entry(provider: str, name: str) -> dict[str, Any]:
    entries = (_table().get(key, {}) for key in (f"{provider}/{name}", name))
    return next((entry for entry in entries if entry.get("litellm_provider") == provider), {})


@cache
def _table() -> dict[str, dict[str, Any]]:
    return dict(json.loads(Path(str(distribution("litellm").locate_file(_TABLE))).read_bytes()))
