"""A line between the flow and a worker, through the scheduler, which is the one address that both can reach.

It carries messages, and beside them the bytes of an agent's calls to the gateway.
"""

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
    def __init__(self, client: distributed.Client, name: str, *, is_the_flows: bool) -> None:
        self._client = client
        self._names = [f"{name}-up", f"{name}-down"][:: 1 if is_the_flows else -1]
        # An errand may wait long for a free worker.
        self._patience = None if is_the_flows else SILENCE_SECONDS
        self._outbox: queue.SimpleQueue[ChannelMessage | bytes | None] = queue.SimpleQueue()
        self._traffic: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._inbox: asyncio.Queue[ChannelMessage] = asyncio.Queue()
        self.relay = Relay(stream_of(iter(self._traffic.get, None)), self._outbox.put)
        self.has_lost_its_peer = False

    async def __aenter__(self) -> Self:
        self._loop = asyncio.get_running_loop()
        self._incoming, self._outgoing = [
            await in_thread(distributed.Queue, name, self._client) for name in self._names
        ]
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

    def tell_itself(self, message: ChannelMessage) -> None:
        """From any thread."""
        with contextlib.suppress(RuntimeError):  # its loop has ended
            self._loop.call_soon_threadsafe(self._inbox.put_nowait, message)

    def _send_all(self) -> None:
        """Both threads are apart from the event loop, so that a busy one does not pass for a dead one."""
        is_open = True
        with contextlib.suppress(Exception):  # the scheduler is gone, as the other thread will say
            while is_open:
                batch = self._next_batch()
                is_open = None not in batch
                self._outgoing.put(pickle.dumps([item for item in batch if item is not None]))

    def _next_batch(self) -> list[ChannelMessage | bytes | None]:
        """An empty one is a heartbeat."""
        batch: list[ChannelMessage | bytes | None] = []
        with contextlib.suppress(queue.Empty):
            batch.append(self._outbox.get(timeout=HEARTBEAT_SECONDS))
            while isinstance(batch[-1], bytes):
                batch.append(self._outbox.get_nowait())
        return batch

    def _receive_all(self) -> None:
        with contextlib.suppress(Exception):  # silence, or the scheduler is gone
            while (batch := self._incoming.get(timeout=self._patience)) != _CLOSED:
                self._patience = SILENCE_SECONDS
                for item in pickle.loads(batch):
                    if isinstance(item, bytes):
                        self._traffic.put(item)
                    else:
                        self.tell_itself(item)
        self._traffic.put(None)
        self.tell_itself(Signal.LOST)

    def _close(self) -> None:
        self._outbox.put(None)
        self._threads[0].join(SILENCE_SECONDS)
        with contextlib.suppress(Exception):  # the scheduler is gone
            self._incoming.put(_CLOSED)
            self._threads[1].join(HEARTBEAT_SECONDS)
            # The scheduler keeps a queue until each that opened it has closed it, which a dead peer never will.
            for each in (self._incoming, self._outgoing) * (2 if self.has_lost_its_peer else 1):
                each.close()
