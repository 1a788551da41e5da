"""Names the models that messages, new settings files and the docs use as examples. A test checks the docs."""

SONNET = "anthropic/claude-sonnet-5-5"
OPUS = "anthropic/claude-opus-5-5"
GPT = "openai/gpt-6.1-sol"
