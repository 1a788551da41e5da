"""Connects the coordinator to a worker through the Dask scheduler, the one address that both can reach."""

import asyncio
import contextlib
import pickle
import queue
import threading
from typing import Self

import distributed

from ownbench.tasks.cluster.messages import ChannelMessage, Signal
from ownbench.tasks.runtime.streams import stream_of
from ownbench.tasks.runtime.threads import in_thread, in_thread_shielded
from ownbench.tasks.sandbox.relay import Relay

HEARTBEAT_SECONDS = 2
SILENCE_SECONDS = 60
_CLOSED = b""


class Channel:
    """Sends and receives messages over a pair of Dask queues, and relays the agent's connections to the gateway."""

    def __init__(self, client: distributed.Client, name: str, *, is_coordinator: bool) -> None:
        self._client = client
        self._names = [f"{name}-up", f"{name}-down"][:: 1 if is_coordinator else -1]
        # The coordinator has no timeout at first, since a request may wait a long time for a free worker.
        self._receive_timeout = None if is_coordinator else SILENCE_SECONDS
        self._outbox: queue.SimpleQueue[ChannelMessage | bytes | None] = queue.SimpleQueue()
        self._relay_bytes: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._inbox: asyncio.Queue[ChannelMessage] = asyncio.Queue()
        self.relay = Relay(stream_of(iter(self._relay_bytes.get, None)), self._outbox.put)
        self.is_peer_lost = False

    async def __aenter__(self) -> Self:
        self._loop = asyncio.get_running_loop()
        self._incoming, self._outgoing = [
            await in_thread(distributed.Queue, name, self._client) for name in self._names
        ]
        # Threads do the sending and receiving, so that heartbeats go on while the event loop is busy.
        self._threads = [threading.Thread(target=work, daemon=True) for work in (self._send_all, self._receive_all)]
        for thread in self._threads:
            thread.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await in_thread_shielded(self._close)

    def send(self, message: ChannelMessage) -> None:
        self._outbox.put(message)

    async def receive(self) -> ChannelMessage:
        return await self._inbox.get()

    def _deliver(self, message: ChannelMessage) -> None:
        """Queues a message for `receive`. It is safe to call from any thread."""
        with contextlib.suppress(RuntimeError):  # the event loop has closed
            self._loop.call_soon_threadsafe(self._inbox.put_nowait, message)

    def _send_all(self) -> None:
        is_open = True
        with contextlib.suppress(Exception):  # the scheduler is gone, which the receiving thread reports
            while is_open:
                batch = self._next_batch()
                is_open = None not in batch
                self._outgoing.put(pickle.dumps([item for item in batch if item is not None]))

    def _next_batch(self) -> list[ChannelMessage | bytes | None]:
        """Waits for the next items to send. If none come in time, it returns an empty batch, which is a heartbeat."""
        batch: list[ChannelMessage | bytes | None] = []
        with contextlib.suppress(queue.Empty):
            batch.append(self._outbox.get(timeout=HEARTBEAT_SECONDS))
            while isinstance(batch[-1], bytes):
                batch.append(self._outbox.get_nowait())
        return batch

    def _receive_all(self) -> None:
        with contextlib.suppress(Exception):  # the peer timed out, or the scheduler is gone
            while (batch := self._incoming.get(timeout=self._receive_timeout)) != _CLOSED:
                self._receive_timeout = SILENCE_SECONDS
                for item in pickle.loads(batch):
                    if isinstance(item, bytes):
                        self._relay_bytes.put(item)
                    else:
                        self._deliver(item)
        self._relay_bytes.put(None)
        self._deliver(Signal.LOST)

    def _close(self) -> None:
        self._outbox.put(None)
        self._threads[0].join(SILENCE_SECONDS)
        with contextlib.suppress(Exception):  # the scheduler is gone
            self._incoming.put(_CLOSED)
            self._threads[1].join(HEARTBEAT_SECONDS)
            # The scheduler keeps a queue until both ends have closed it, so close it for a dead peer too.
            for each in (self._incoming, self._outgoing) * (2 if self.is_peer_lost else 1):
                each.close()
