"""Reads values from parsed JSON whose shape is not guaranteed."""

from typing import Any


def value_at(value: Any, *keys: str) -> Any:
    """Follows the keys through nested dicts. Returns None if a key is missing or a value on the way is not a dict."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
