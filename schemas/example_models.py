"""The models that messages, new settings files and the docs give as examples. A test holds the docs to these."""

SONNET = "anthropic/claude-sonnet-5-5"
OPUS = "anthropic/claude-opus-5-5"
GPT = "openai/gpt-6.1-sol"
