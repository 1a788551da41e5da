"""Stops web pages of other sites from sending requests to a server on the loopback interface.

Whoever can write to Prefect's API can have its worker run a command, with the API keys in its environment. CORS does
not prevent that: a browser sends a simple POST, or opens a WebSocket, without asking first.
"""

import re

from fastapi.datastructures import Headers
from fastapi.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

# A site can point a name of its own at 127.0.0.1, but none of these. The port may be that of an SSH tunnel.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_REFUSAL = "This server answers only at 127.0.0.1 or localhost, and to no web page but its own."


def same_origin_only(app: ASGIApp) -> ASGIApp:
    """Answers 403 to each HTTP request or WebSocket that comes from another site."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or _is_allowed(Headers(scope=scope), scope.get("method")):
            await app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await PlainTextResponse(_REFUSAL, status_code=403)(scope, receive, send)

    return guarded


def _is_allowed(headers: Headers, method: str | None) -> bool:
    """Tells whether a request is from the server's own page, a followed link, or a program that is not a browser."""
    host = headers.get("host", "")
    # Programs other than browsers send neither `Origin` nor `Sec-Fetch-Site`.
    if not _LOOPBACK.fullmatch(host) or any(origin != f"http://{host}" for origin in headers.getlist("origin")):
        return False
    # An image, a script or a frame is fetched with no `Origin`.
    is_a_link = method == "GET" and headers.get("sec-fetch-dest") == "document"
    return is_a_link or headers.get("sec-fetch-site") not in ("cross-site", "same-site")
