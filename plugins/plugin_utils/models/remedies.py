"""Explains why a model does not fit. Each remedy is a single change, and is offered only if the model then fits."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import Any

from ..findings import plural
from .hardware import GIB, MAX_MEMORY_GIB
from .limits import highest_fitting
from .memory import least_memory
from .precision import FLOATS, FP8, QUANTISED, weight_bits
from .search import MAX_SERVERS, Question, first_fit
from .splits import why_no_split


@dataclass(frozen=True)
class Refusal:
    reason: str
    remedies: tuple[str, ...]

    @property
    def text(self) -> str:
        if not self.remedies:
            return self.reason
        return f"{self.reason} Any one of these would make it fit: {' '.join(self.remedies)}"


def explain(question: Question, server_counts: Sequence[int]) -> Refusal:
    """Explain a model that fits on none of these numbers of servers."""
    shape = question.shape
    workload = question.workload
    hardware = question.hardware
    most = server_counts[-1]
    remedies = [*_other_servers(question, server_counts), *_other_options(question, server_counts)]
    causes = []
    largest = _most_servers_with_a_split(question, server_counts)
    if largest != most:
        causes.append(why_no_split(shape, workload, hardware, most))
    if largest:
        needed = min(least_memory(question.footprint(split), split.pp) for split in question.splits(largest))
        causes.append(
            f"On {plural(largest, 'server')}, the fullest NPU needs {needed / GIB:.2f} GiB, "
            f"and may use {question.usable / GIB:.2f} GiB."
        )
        fraction = question.fraction_for(needed)
        if fraction <= 0.98:
            remedies.append(f"Set memory_fraction to {fraction:g}.")
        remedies.extend(_larger_npus(question, needed))
    if not remedies:
        causes.append("No single change is enough: combine other servers, a lower dtype and a smaller KV cache.")
    where = f"{plural(most, 'server')} of {hardware}"
    if len(server_counts) > 1:
        where = f"up to {where}"
    return Refusal(
        " ".join([f"The model does not fit in {workload.precision.weights} on {where}.", *causes]), tuple(remedies)
    )


def _most_servers_with_a_split(question: Question, server_counts: Sequence[int]) -> int | None:
    for servers in reversed(server_counts):
        if any(question.splits(servers)):
            return servers
    return None


def _other_servers(question: Question, tried: Sequence[int]) -> Iterator[str]:
    fewer = range(min(tried[0] - 1, MAX_SERVERS), 0, -1)
    more = range(tried[-1] + 1, MAX_SERVERS + 1)
    for counts in (fewer, more):
        found = first_fit(question, counts)
        if found:
            yield f"Use {plural(found[0], 'server')}."


def _other_options(question: Question, counts: Sequence[int]) -> Iterator[str]:
    workload = question.workload

    def fits(**change: Any) -> bool:
        return first_fit(question.changed(**change), counts) is not None

    for dtype in _smaller_dtypes(workload.precision.weights):
        if fits(precision=replace(workload.precision, weights=dtype)):
            yield f"Use weights quantised to {dtype}."
            break
    context = highest_fitting(workload.context_length, lambda tokens: fits(context_length=tokens))
    if context:
        yield f"Lower context_length to {context}."
    # Once both are set, every request counts with the whole context.
    length = workload.request_length if workload.is_context_open else None
    requests = highest_fitting(workload.concurrency, lambda count: fits(concurrency=count, request_length=length))
    if requests:
        yield f"Lower concurrency to {requests}."
    chosen = [key for key in workload.fixed if key not in workload.imposed]
    if chosen and fits(**dict.fromkeys(chosen)):
        yield f"Leave {' and '.join(chosen)} unset."
    elif question.shape.experts and "pp" not in workload.imposed:
        for pp in range(2, question.shape.depth + 1):
            if fits(pp=pp):
                yield f"Set pp to {pp}."
                break


def _smaller_dtypes(precision: str) -> Sequence[str]:
    if precision in FLOATS:
        return QUANTISED
    return QUANTISED[1:] if precision == FP8 or weight_bits(precision) == 8 else ()


def _larger_npus(question: Question, needed: int) -> Iterator[str]:
    for memory_gib in range(ceil(needed / GIB), MAX_MEMORY_GIB + 1):
        if replace(question, hardware=replace(question.hardware, memory=memory_gib * GIB)).usable >= needed:
            yield f"Use NPUs with {memory_gib} GiB or more."
            return
