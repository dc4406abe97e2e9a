"""Why a model does not fit, and what would make it. Each remedy is one change, and has been tried."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import Any

from ..findings import plural
from .hardware import GIB, MAX_MEMORY_GIB
from .memory import footprint, least_memory
from .search import MAX_SERVERS, Question, first_fit
from .shape import DTYPES
from .splits import why_no_split


@dataclass(frozen=True)
class Refusal:
    reason: str
    remedies: tuple[str, ...]


def explain(question: Question, server_counts: Sequence[int]) -> Refusal:
    """For a model that fits on none of these numbers of servers."""
    shape, workload, hardware = question.shape, question.workload, question.hardware
    most = server_counts[-1]
    remedies = [*_other_servers(question, server_counts), *_other_options(question, server_counts)]
    largest = next((servers for servers in reversed(server_counts) if any(question.splits(servers))), None)
    causes = [] if largest == most else [why_no_split(shape, workload, hardware, most)]
    if largest:
        needed = min(least_memory(footprint(shape, workload, one), one.pp) for one in question.splits(largest))
        causes.append(
            f"On {plural(largest, 'server')}, the fullest NPU needs {needed / GIB:.2f} GiB, "
            f"and may use {question.usable / GIB:.2f} GiB."
        )
        fraction = ceil(100 * (needed + 1) / hardware.memory) / 100
        if fraction <= 0.98:
            remedies.append(f"Set memory_fraction to {fraction:g}.")
        memory_gib = ceil((needed + 1) / workload.memory_fraction / GIB)
        if memory_gib <= MAX_MEMORY_GIB:
            remedies.append(f"Use NPUs with {memory_gib} GiB or more.")
    if not remedies:
        causes.append("No single change is enough: combine other servers, a lower dtype and a smaller KV cache.")
    where = f"{'up to ' if len(server_counts) > 1 else ''}{plural(most, 'server')} of {hardware}"
    return Refusal(" ".join([f"The model does not fit in {workload.dtype} on {where}.", *causes]), tuple(remedies))


def _other_servers(question: Question, tried: Sequence[int]) -> Iterator[str]:
    for counts in (range(min(tried[0] - 1, MAX_SERVERS), 0, -1), range(tried[-1] + 1, MAX_SERVERS + 1)):
        found = first_fit(question, counts)
        if found:
            yield f"Use {plural(found[0], 'server')}."


def _other_options(question: Question, counts: Sequence[int]) -> Iterator[str]:
    workload = question.workload

    def fits(**change: Any) -> bool:
        return first_fit(replace(question, workload=replace(workload, **change)), counts) is not None

    lighter = DTYPES[max(DTYPES.index(workload.dtype), 1) + 1 :]
    dtype = next((one for one in lighter if fits(dtype=one)), None)
    if dtype:
        yield f"Use weights quantised to {dtype}."
    for key in ("context_length", "concurrency"):
        highest = _highest(getattr(workload, key), key, fits)
        if highest:
            yield f"Lower {key} to {highest}."
    fixed = [key for key in ("tp", "pp") if getattr(workload, key)]
    if fixed and fits(tp=None, pp=None):
        yield f"Leave {' and '.join(fixed)} unset."
    elif question.shape.experts:
        depths = range(2, len(question.shape.layers) + 1)
        pp = next((one for one in depths if fits(pp=one)), None)
        if pp:
            yield f"Set pp to {pp}."


def _highest(failing: int, key: str, fits: Callable[..., bool]) -> int:
    """The highest value that fits, or 0."""
    low, high = (1, failing) if fits(**{key: 1}) else (0, 1)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if fits(**{key: middle}) else (low, middle)
    return low
