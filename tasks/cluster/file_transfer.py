"""Folders over a channel: tasks on their way out, and attempts on their way back."""

import tarfile
import tempfile
from pathlib import Path
from typing import Literal

from ownbench.tasks.cluster.channel import Channel
from ownbench.tasks.cluster.messages import Chunk
from ownbench.tasks.runtime.streams import stream_of

PIECE_BYTES = 2**20


def send_folder(channel: Channel, folder: Path) -> None:
    with tempfile.TemporaryFile() as packed:
        with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
            # A resume takes an attempt with a result for whole, so that file is unpacked last.
            for path in sorted(folder.iterdir(), key=lambda path: path.name == "result.json"):
                archive.add(path, path.name)
        size = packed.tell()
        packed.seek(0)
        while data := packed.read(PIECE_BYTES):
            channel.send(Chunk(data, is_last=packed.tell() == size))


def unpack(pieces: list[Chunk], folder: Path, trust: Literal["tar", "data"]) -> None:
    with tarfile.open(fileobj=stream_of(piece.data for piece in pieces), mode="r|gz") as archive:
        archive.extractall(folder, filter=trust)
