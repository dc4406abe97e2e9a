"""Packs and checksums file contents on their way to or from a server. A rank table shrinks to a fifteenth."""

from __future__ import annotations

import base64
import hashlib
import zlib
from typing import BinaryIO


def pack(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data)).decode("ascii")


def unpack(text: str) -> bytes:
    return zlib.decompress(base64.b64decode(text))


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def file_checksum(path: str) -> str:
    with open(path, "rb") as file:
        return stream_checksum(file)


def stream_checksum(file: BinaryIO) -> str:
    digest = hashlib.sha256()
    for block in iter(lambda: file.read(1 << 20), b""):
        digest.update(block)
    return digest.hexdigest()
