"""Reads a few blocks of a model's large file, to compare its copies and to find the zeros of a stopped download.

A download may reserve the file's whole size first, and what it has not fetched then reads as zeros. Real checkpoints
hold zeros too: whole tensors, and rows or columns of padding. But those follow the tensors' shapes, and a download
stops at any byte.
"""

from __future__ import annotations

import bisect
import os
import re
from concurrent.futures import Executor
from typing import BinaryIO, Iterable, NamedTuple

BLOCKS = 16
BLOCK_BYTES = 4096

# These may be zeros in any number. For example, symmetric quantisation saves an offset of 0 for every row.
_OFTEN_ZERO = re.compile(r"bias|offset|zero|mask|lora|g_idx|cache", re.IGNORECASE)
# An unused expert has three matrices.
_MOST_ZERO_TENSORS = 8
# In a tensor with shorter rows, padding cannot be told from damage by where it begins. There the length decides.
_SHORTEST_ROW = 256
_LONG_RUN = 2**16
_EDGE_BYTES = 64


class Span(NamedTuple):
    """Where a tensor lies in its file. `row` is the bytes of its last dimension, and 0 if it has only one."""

    start: int
    end: int
    row: int
    name: str


def block_offsets(start: int, end: int) -> list[int]:
    """Spread evenly, from the first block to the last. They depend only on the size, so they suit every copy."""
    room = max(0, end - start - BLOCK_BYTES)
    return sorted({start + room * number // (BLOCKS - 1) for number in range(BLOCKS)})


def read_blocks(file: BinaryIO, start: int, end: int, readers: Executor) -> dict[int, bytes]:
    """By offset. They are read side by side, so a network file system costs one round trip for each file."""
    offsets = block_offsets(start, end)
    return dict(zip(offsets, readers.map(lambda offset: os.pread(file.fileno(), BLOCK_BYTES, offset), offsets)))


def is_zeros(data: bytes) -> bool:
    return bool(data) and data.count(0) == len(data)


def find_lost_data(file: BinaryIO, tensors: Iterable[Span], zero_blocks: Iterable[int]) -> int | None:
    """The offset from which zeros stand in for weights, or None if the tensors explain those of `zero_blocks`."""
    weights = _Weights(file, tensors)
    return next(filter(None, map(weights.lost_around, zero_blocks)), None)


class _Weights:
    """The tensors of one shard that normally hold values. A direction is 1 towards the file's end, or else -1."""

    def __init__(self, file: BinaryIO, tensors: Iterable[Span]) -> None:
        self._handle = file.fileno()
        self._spans = []
        for span in sorted(tensors):
            size = span.end - span.start
            if size and (span.row or size >= _LONG_RUN) and not _OFTEN_ZERO.search(span.name):
                self._spans.append(span)
        self._starts = [span.start for span in self._spans]

    def lost_around(self, offset: int) -> int | None:
        """The start of the zeros around this offset, if they are damage."""
        if not self._spans:
            return None
        index = max(0, bisect.bisect_right(self._starts, offset) - 1)
        span = self._spans[index]
        offset = max(span.start, min(offset, span.end - BLOCK_BYTES))
        if not self._is_zero_block(span, offset):
            return None
        first, start = self._follow(index, offset, -1)
        last, end = self._follow(index, offset, 1)
        covered = self._spans[first : last + 1]
        if (
            len(covered) > _MOST_ZERO_TENSORS
            or self._is_cut(covered[0], start, 1)
            or self._is_cut(covered[-1], end, -1)
        ):
            return start
        if (start, end) == (span.start, span.end) and len(self._spans) > 1:
            return None
        zero_bytes = sum(min(end, one.end) - max(start, one.start) for one in covered)
        return start if 2 * zero_bytes >= sum(one.end - one.start for one in self._spans) else None

    def _follow(self, index: int, offset: int, direction: int) -> tuple[int, int]:
        """Follows the zeros from this block. Returns the last tensor that they reach, and their edge in it."""
        for passed in range(_MOST_ZERO_TENSORS + 1):
            span = self._spans[index]
            low, high = sorted((offset, _outermost_block(span, direction)))
            for probe in block_offsets(low, high + BLOCK_BYTES)[::direction]:
                if not self._is_zero_block(span, probe):
                    return index, self._edge(span, offset, probe)
                offset = probe
            if passed == _MOST_ZERO_TENSORS or not 0 <= index + direction < len(self._spans):
                break
            neighbour = self._spans[index + direction]
            offset = _outermost_block(neighbour, -direction)
            if not self._is_zero_block(neighbour, offset):
                break
            index += direction
        return index, span.end if direction > 0 else span.start

    def _edge(self, span: Span, zeros: int, values: int) -> int:
        """Where the zeros end, between a block of zeros and a block that has values."""
        while abs(values - zeros) > 1:
            middle = (zeros + values) // 2
            if self._is_zero_block(span, middle):
                zeros = middle
            else:
                values = middle
        return zeros + BLOCK_BYTES if values > zeros else zeros

    def _is_cut(self, span: Span, edge: int, direction: int) -> bool:
        """Whether values break off at `edge` in the middle of a row, with the zeros in this direction."""

        def read(offset: int, size: int, towards: int) -> bytes:
            low, high = sorted((offset, offset + towards * size))
            return os.pread(self._handle, size, low) if span.start <= low and high <= span.end else b""

        if not _is_dense(read(edge, _EDGE_BYTES, -direction)):
            return False
        if span.row < _SHORTEST_ROW:
            return is_zeros(read(edge, _LONG_RUN, direction))
        rest_of_row = direction * (span.start - edge) % span.row
        # If the next row has no values in these columns either, they are padding.
        same_columns = read(edge - direction * span.row, _EDGE_BYTES, direction)
        is_long = is_zeros(read(edge, min(span.row, _LONG_RUN), direction))
        return rest_of_row >= _EDGE_BYTES and _is_dense(same_columns) and is_long

    def _is_zero_block(self, span: Span, offset: int) -> bool:
        return is_zeros(os.pread(self._handle, min(BLOCK_BYTES, span.end - offset), offset))


def _outermost_block(span: Span, direction: int) -> int:
    return max(span.start, span.end - BLOCK_BYTES) if direction > 0 else span.start


def _is_dense(data: bytes) -> bool:
    """Values that were widened from bf16 to fp32 are half zeros."""
    return 4 * data.count(0) < 3 * len(data)
