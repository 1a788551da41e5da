import re

from ownbench.schemas.example_models import GPT, OPUS, SONNET
from ownbench.schemas.settings.agents import ModelSettings
from ownbench.tasks.llm.catalog import end_date
from ownbench.tasks.llm.prices import ceiling_usd
from support.machine import CHECKOUT

EXAMPLES = {SONNET, OPUS, GPT}


def test_each_example_has_a_price_and_no_end_date():
    models = [ModelSettings(model=name) for name in EXAMPLES]
    assert [(ceiling_usd(1, 1, model) > 0, end_date(model)) for model in models] == [(True, None)] * 3


def test_the_docs_and_the_source_name_no_other_model():
    source = (
        f"{folder}/**/*.{kind}" for folder in ("cli", "flows", "schemas", "tasks", "web") for kind in ("py", "j2")
    )
    texts = (path.read_text() for pattern in ("README.md", "docs/**/*.md", *source) for path in CHECKOUT.glob(pattern))
    named = {name for text in texts for name in re.findall(r"(?:anthropic/claude|openai/gpt)-[\w.-]*\d[\w-]*", text)}
    assert named == EXAMPLES
