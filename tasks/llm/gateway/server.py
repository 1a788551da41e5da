"""The gateway's server: it lets a call through if its token, its model and the budget allow."""

import asyncio
import socket
import threading
import time
from collections.abc import Coroutine, Mapping
from concurrent.futures import Future
from http import HTTPStatus
from typing import Any, Self

import aiohttp
import httpx
from aiohttp import web

from ownbench.schemas.errors import UsageError
from ownbench.tasks.llm.budget import Budget
from ownbench.tasks.llm.gateway.grant import StopReason, TrialGrant
from ownbench.tasks.llm.gateway.proxy import ProxiedCall, error_reply
from ownbench.tasks.llm.gateway.request import read_request
from ownbench.tasks.llm.gateway.upstream import Api
from ownbench.tasks.llm.prices import ceiling_usd, likely_usd

MAX_REQUEST_BYTES = 64 * 2**20
TIMEOUTS = aiohttp.ClientTimeout(sock_connect=30, sock_read=900)
POLL_SECONDS = 0.05
FREE_PATH = "messages/count_tokens"
WAITED_PATH = "ownbench/waited-seconds"
PATHS = {**{str(api): api for api in Api}, "responses/compact": Api.RESPONSES, FREE_PATH: Api.MESSAGES}


class Gateway:
    """Listens on loopback, in a thread of its own, so that a busy trial loop delays no call."""

    def __init__(
        self, budget: Budget, concurrency: Mapping[str, int] | None = None, also_listen: str | None = None
    ) -> None:
        """`concurrency` limits the calls in flight, by provider. `also_listen` is an address for remote sandboxes."""
        self.budget, self.concurrency, self._also_listen = budget, concurrency or {}, also_listen
        self._tickets: dict[str, TrialGrant] = {}
        self._in_flight: dict[ProxiedCall, asyncio.Task[Any]] = {}

    def __enter__(self) -> Self:
        self._listeners = [_listen_at(self._also_listen)] if self._also_listen else []
        self._listeners.append(socket.create_server(("127.0.0.1", 0)))
        self.port: int = self._listeners[-1].getsockname()[1]
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="gateway", daemon=True)
        self._thread.start()
        self._in_its_thread(self._start()).result()
        return self

    def __exit__(self, *_: object) -> None:
        self._in_its_thread(self._stop()).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def admit(self, grant: TrialGrant) -> None:
        self._tickets[grant.token] = grant

    async def expire(self, grant: TrialGrant, grace_seconds: float = 0) -> None:
        """Its token is refused from now on, and when this returns each of its calls is on record."""
        self._tickets.pop(grant.token, None)
        await asyncio.wrap_future(self._in_its_thread(self._end_calls(grant, grace_seconds)))

    def _in_its_thread(self, work: Coroutine[Any, Any, None]) -> Future[None]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def _start(self) -> None:
        # The authorities that ownbench's other calls trust. No cookie may pass from one trial to another.
        connector = aiohttp.TCPConnector(limit=0, ssl=httpx.create_ssl_context())
        self._client = aiohttp.ClientSession(connector=connector, timeout=TIMEOUTS, cookie_jar=aiohttp.DummyCookieJar())
        application = web.Application(client_max_size=MAX_REQUEST_BYTES)
        application.router.add_route("*", "/v1/{path:.*}", self._handle)
        self._runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        for listener in self._listeners:
            await web.SockSite(self._runner, listener).start()

    async def _stop(self) -> None:
        await self._runner.cleanup()
        await self._client.close()

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        token = request.headers.get("x-api-key") or request.headers.get("authorization", "").removeprefix("Bearer ")
        if (grant := self._tickets.get(token)) is None:
            return error_reply(HTTPStatus.UNAUTHORIZED, "this is not the token of a running trial")
        if "upgrade" in request.headers.get("connection", "").lower():
            return error_reply(HTTPStatus.UPGRADE_REQUIRED, "use HTTP")  # on which Codex does
        path = request.match_info["path"]
        if path == WAITED_PATH:
            return web.Response(text=str(grant.waited_seconds))
        if request.method != "POST" or path not in PATHS:
            return error_reply(HTTPStatus.NOT_FOUND, f"it takes only a POST to /v1/{', /v1/'.join(Api)}")
        body = await request.read()
        question = read_request(body)
        if not question.refusal and question.model not in grant.models:
            grant.refused_model = grant.refused_model or question.model[:100]
            question.refusal = f"{question.model[:100]} is neither the config's `model` nor among its `extra_models`"
        if question.refusal:
            grant.refuse(question.refusal)
            return error_reply(HTTPStatus.FORBIDDEN, question.refusal)
        if path == FREE_PATH:
            return await ProxiedCall(grant, request, PATHS[path], question, 0).forward(self._client, body)
        size = (len(body), question.max_output_tokens, grant.models[question.model])
        exchange = ProxiedCall(grant, request, PATHS[path], question, ceiling_usd(*size), likely_usd(*size))
        return await self._spend(exchange, body)

    async def _spend(self, exchange: ProxiedCall, body: bytes) -> web.StreamResponse:
        grant, task = exchange.grant, asyncio.current_task()
        assert task is not None
        await self._wait_for_its_turn(exchange)
        if grant.token in self._tickets and not exchange.agent_has_left:
            self._stop_if_spent(grant)
            grant.begin_call()
        if grant.stopped.done() or grant.token not in self._tickets or exchange.agent_has_left:
            return error_reply(HTTPStatus.PAYMENT_REQUIRED, "this trial has ended")
        grant.journal(exchange.as_sent())
        self._in_flight[exchange] = task
        try:
            with self.budget.holding(exchange.expected_usd):
                return await exchange.forward(self._client, body)
        finally:
            del self._in_flight[exchange]
            call = exchange.as_ended()
            self.budget.count(call)
            grant.tool_calls.update(exchange.question.tool_calls())
            grant.pay(call, exchange.call_failure)
            if not exchange.is_replaced:
                grant.end_call(call, exchange.call_failure)

    async def _wait_for_its_turn(self, exchange: ProxiedCall) -> None:
        # Near a cap a trial's calls go one at a time, so that each worker oversteps it by about one call.
        grant, came = exchange.grant, time.monotonic()
        while (is_near_a_cap := self._awaited(grant) and not self._has_room(exchange)) or self._is_full(grant):
            await asyncio.sleep(POLL_SECONDS)
            if grant.token not in self._tickets or exchange.agent_has_left:
                return
            grant.note_wait(came, for_concurrency=not is_near_a_cap)
            exchange.waited_seconds = round(time.monotonic() - came, 3)

    def _is_full(self, grant: TrialGrant) -> bool:
        provider = grant.upstream.provider
        in_flight = sum(call.grant.upstream.provider == provider for call in self._in_flight)
        return provider in self.concurrency and in_flight >= self.concurrency[provider]

    def _calls_of(self, grant: TrialGrant) -> list[ProxiedCall]:
        return [exchange for exchange in self._in_flight if exchange.grant is grant]

    def _awaited(self, grant: TrialGrant) -> bool:
        """As a new call comes: whether the agent still waits for an earlier one."""
        for exchange in self._calls_of(grant):
            if exchange.agent_has_left and not exchange.is_replaced:
                exchange.is_replaced = True
                grant.lose(exchange.silence_seconds)
        return not all(exchange.is_replaced for exchange in self._calls_of(grant))

    def _has_room(self, exchange: ProxiedCall) -> bool:
        grant, usd = exchange.grant, exchange.expected_usd
        cap, reserved = self.budget.caps.trial_usd, sum(call.expected_usd for call in self._calls_of(grant))
        fits_trial = cap is None or grant.spent_usd + grant.unsure_usd + reserved + usd <= cap
        return fits_trial and self.budget.shortfall(usd) is None

    def _stop_if_spent(self, grant: TrialGrant) -> None:
        cap = self.budget.caps.trial_usd if grant.call_template.trial_id else None
        if cap is not None and grant.spent_usd >= cap:
            grant.stop(
                StopReason.TRIAL_CAP, f"the agent was stopped at ${grant.spent_usd:.2f} of `trial_usd` = {cap:g}"
            )
        elif cap is not None and grant.spent_usd + grant.unsure_usd >= cap:
            grant.stop(StopReason.PROVIDER, "the answers report no usage, so the trial cannot be held to `trial_usd`")
        elif reached := self.budget.reached():
            grant.stop(StopReason.BUDGET, f"the budget is spent ({reached})")

    async def _end_calls(self, grant: TrialGrant, grace_seconds: float) -> None:
        if awaited := [self._in_flight[call] for call in self._calls_of(grant) if not call.is_replaced]:
            await asyncio.wait(awaited, timeout=grace_seconds)
        for task in (left := [self._in_flight[call] for call in self._calls_of(grant)]):
            task.cancel()
        await asyncio.gather(*left, return_exceptions=True)


def _listen_at(address: str) -> socket.socket:
    host, _, port = address.rpartition(":")
    try:
        return socket.create_server((host, int(port)))
    except (OSError, OverflowError) as error:
        raise UsageError(
            f"the gateway cannot listen at {address}: {error}.", "change `gateway_listen` under [remote_sandbox]"
        ) from error
