"""Hides secrets in text before it is logged, stored or shown."""

import re
from collections.abc import Mapping

HIDDEN = "****"
MIN_KEY_CHARACTERS = 8
"""A shorter API key is a local server's dummy value, and would match ordinary words."""
_URL_CREDENTIALS = re.compile(r"(?<=//)[^\s/]+(?=@)")


def redact(text: str, placeholders: Mapping[str, str]) -> str:
    """Replaces each secret with the placeholder that it maps to, and hides the user and password in every URL."""
    # Longest first, since one secret may contain another.
    for secret in sorted(filter(None, placeholders), key=len, reverse=True):
        text = text.replace(secret, placeholders[secret])
    return _URL_CREDENTIALS.sub(HIDDEN, text)
