"""One call: sent on with the real key, passed back as it comes, and recorded."""

import asyncio
import contextlib
import re
import time
import uuid
from dataclasses import asdict, dataclass, field
from http import HTTPStatus

import aiohttp
from aiohttp import web

from ownbench.schemas.records import Call, now
from ownbench.tasks.llm.failures import Failure, failure_of, gist
from ownbench.tasks.llm.gateway.grant import CallFailure, TrialGrant
from ownbench.tasks.llm.gateway.request import ModelRequest
from ownbench.tasks.llm.gateway.upstream import Api
from ownbench.tasks.llm.gateway.usage_meter import UsageMeter
from ownbench.tasks.llm.prices import cost_of

# Any other header could choose an account or a route at the provider.
_SENT_ON = re.compile(
    r"accept|user-agent|originator|version|openai-beta|x-app|(x-)?session[-_]id|thread[-_]id|x-client-request-id"
    r"|(anthropic|x-stainless|x-claude|x-codex|x-openai)-.+"
)
_SENT_BACK = re.compile(
    r"content-type|retry-after(-ms)?|x-should-retry|(x-)?request-id|openai-model|x-codex-.+|(anthropic|x)-ratelimit-.+"
)
_NEVER_SENT = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
    aiohttp.InvalidURL,
)


def error_reply(status: int, message: str) -> web.Response:
    """In a shape that both Anthropic's and OpenAI's clients read."""
    kind = "api_error" if status >= HTTPStatus.INTERNAL_SERVER_ERROR else "invalid_request_error"
    body = {"type": "error", "error": {"type": kind, "message": f"ownbench's gateway: {message}"}}
    return web.json_response(body, status=status)


@dataclass(eq=False)
class ProxiedCall:
    grant: TrialGrant
    request: web.Request
    api: Api
    question: ModelRequest
    ceiling_usd: float | None
    likely_usd: float = 0
    waited_seconds: float | None = None
    call_failure: CallFailure | None = None
    is_replaced: bool = False
    """The agent gave up on it and has called again, so only its cost still matters."""
    _id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
    _status: int | None = None
    _meter: UsageMeter | None = None
    _started: float = 0
    _last_heard: float = 0

    @property
    def expected_usd(self) -> float:
        """What a cap keeps free for it. Its ceiling is dollars for a call that costs cents, and would leave no room."""
        return min(self.ceiling_usd or 0, max(self.likely_usd, self.grant.dearest_call_usd))

    @property
    def silence_seconds(self) -> float:
        return time.monotonic() - self._last_heard

    @property
    def agent_has_left(self) -> bool:
        return self.request.transport is None or self.request.transport.is_closing()

    async def forward(self, client: aiohttp.ClientSession, body: bytes) -> web.StreamResponse:
        upstream, request, reply = self.grant.upstream, self.request, web.StreamResponse()
        self._started = self._last_heard = time.monotonic()
        headers = {name.lower(): value for name, value in request.headers.items() if _SENT_ON.fullmatch(name.lower())}
        # A compressor would hold a stream's events back.
        headers |= {"content-type": "application/json", "accept-encoding": "identity"} | upstream.credentials(self.api)
        url = upstream.url(request.match_info["path"]) + ("?beta=true" if "beta" in request.query else "")
        try:
            async with client.post(
                url, data=body, headers=headers, proxy=upstream.proxy, allow_redirects=False
            ) as answer:
                self._status = answer.status
                if answer.status >= HTTPStatus.MULTIPLE_CHOICES:
                    return await self._pass_on_error(answer)
                await self._pass_on(answer, reply)
        except (aiohttp.ClientError, TimeoutError) as error:
            if not (self._meter and self._meter.is_complete):
                said = re.sub(r"//[^/\s]*@", "//", str(error)) or type(error).__name__  # a proxy's URL has a password
                self._fail(Failure.UNREACHABLE if isinstance(error, _NEVER_SENT) else Failure.DROPPED, said)
            if not reply.prepared:
                return error_reply(HTTPStatus.BAD_GATEWAY, f"the provider did not answer ({self.call_failure})")
            if request.transport:  # the agent must see a broken stream, and not a short one
                request.transport.close()
        except asyncio.CancelledError:
            is_stalled = self.is_replaced or self.silence_seconds > self.grant.patience_seconds
            said = f"nothing came for {self.silence_seconds:.0f} s"
            self._fail(Failure.STALLED if is_stalled else Failure.ABANDONED, said)
            raise
        return reply

    def as_sent(self) -> Call:
        """What the ledger holds if ownbench is killed now."""
        return self._call(error=Failure.UNFINISHED, ceiling_usd=self.ceiling_usd)

    def as_ended(self) -> Call:
        meter, failure = self._meter, self.call_failure and self.call_failure.failure
        facts: dict[str, object] = {"status": self._status, "error": failure, "ceiling_usd": self.ceiling_usd}
        if meter and (tokens := meter.tokens):
            settings = self.grant.models[self.question.model]
            cost = cost_of(tokens, settings, meter.model, written_for_an_hour=meter.written_for_an_hour)
            facts |= asdict(tokens)
            # An answer that was cut off here had yet to report its output.
            if cost and meter.is_at_list_price and failure is not Failure.ABANDONED:
                facts |= {"cost_usd": cost.usd, "prices_version": cost.prices_version}
        elif failure not in (None, Failure.DROPPED, Failure.STALLED, Failure.ABANDONED) and not (
            meter and meter.is_refusal
        ):
            facts["ceiling_usd"] = 0  # a request that was turned down is not billed
        return self._call(model=meter and meter.model, seconds=round(time.monotonic() - self._started, 3), **facts)

    async def _pass_on(self, answer: aiohttp.ClientResponse, reply: web.StreamResponse) -> None:
        is_stream = "event-stream" in answer.headers.get("content-type", "")
        self._meter = meter = UsageMeter(is_stream=is_stream, input_holds_cache=self.api is not Api.MESSAGES)
        reply.set_status(answer.status)
        reply.headers.update(_sent_back(answer))
        # If the agent has left, the answer is still read to its end, which says what it cost.
        with contextlib.suppress(ConnectionError):
            await reply.prepare(self.request)
        async for chunk in answer.content.iter_any():
            self._last_heard = time.monotonic()
            with contextlib.suppress(ConnectionError):
                await reply.write(chunk)
            meter.feed(chunk)
        meter.finish()
        if meter.error:
            self._fail(failure_of(answer.status, meter.error), meter.error)
        elif meter.is_refusal:
            self._fail(Failure.PROMPT, "the model answered with a refusal")
        elif not meter.is_complete:
            self._fail(Failure.DROPPED, "the answer ended before it was complete")

    async def _pass_on_error(self, answer: aiohttp.ClientResponse) -> web.Response:
        text = self.grant.upstream.redact((await answer.read()).decode(errors="replace"))
        failure = failure_of(answer.status, text, has_worked=self.grant.answers > 0)
        if failure is Failure.KEY:
            # What a provider says of a wrong key often quotes a part of it.
            self._fail(failure, "")
            return error_reply(answer.status, "the provider refused the key")
        self._fail(failure, text)
        return web.Response(status=answer.status, body=text.encode(), headers=_sent_back(answer))

    def _fail(self, failure: Failure, said: str) -> None:
        status = None if self._status == HTTPStatus.OK else self._status
        self.call_failure = CallFailure(failure, status, gist(self.grant.upstream.redact(said)))

    def _call(self, **facts: object) -> Call:
        asked = {"requested_model": self.grant.models[self.question.model].model, "effort": self.question.effort}
        facts |= {"waited_seconds": self.waited_seconds}
        return self.grant.call_template.model_copy(update={"call_id": self._id, "recorded_at": now(), **asked, **facts})


def _sent_back(answer: aiohttp.ClientResponse) -> dict[str, str]:
    return {name: value for name, value in answer.headers.items() if _SENT_BACK.fullmatch(name.lower())}
