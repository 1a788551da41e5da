"""Sends folders over a channel: tasks and agents to a worker, and finished attempts back."""

import tarfile
import tempfile
from pathlib import Path
from typing import Literal

from ownbench.tasks.cluster.channel import Channel
from ownbench.tasks.cluster.messages import Chunk
from ownbench.tasks.runtime.streams import stream_of

CHUNK_BYTES = 2**20


def send_folder(channel: Channel, folder: Path) -> None:
    """Sends a folder's contents as the chunks of one compressed tar archive."""
    with tempfile.TemporaryFile() as packed:
        with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
            # A resumed run treats an attempt with a result.json as complete, so that file must be unpacked last.
            for path in sorted(folder.iterdir(), key=lambda path: path.name == "result.json"):
                archive.add(path, path.name)
        size = packed.tell()
        packed.seek(0)
        while data := packed.read(CHUNK_BYTES):
            channel.send(Chunk(data, is_last=packed.tell() == size))


def unpack(chunks: list[Chunk], folder: Path, tar_filter: Literal["tar", "data"]) -> None:
    """Extracts the chunks that `send_folder` sent into `folder`, with the named extraction filter of `tarfile`."""
    with tarfile.open(fileobj=stream_of(chunk.data for chunk in chunks), mode="r|gz") as archive:
        archive.extractall(folder, filter=tar_filter)
