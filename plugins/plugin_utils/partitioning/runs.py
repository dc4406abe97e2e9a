"""Prices the runs of one topological order, and picks the places where cutting it is worth a try."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate

from .graph import Problem


class Runs:
    """Everything here is by position in `order`. The cut at a position lies before its node."""

    def __init__(self, problem: Problem, order: tuple[int, ...]) -> None:
        graph = problem.graph
        position = {node: n for n, node in enumerate(order)}
        self.order = order
        self._problem = problem
        self._output = [graph.output_bytes[node] for node in order]
        last_use = [max((position[user] for user in graph.users[node]), default=n) for n, node in enumerate(order)]
        self._rows = [
            (
                [(position[one], graph.output_bytes[one], last_use[position[one]] == n) for one in graph.inputs[node]],
                graph.source_inputs[node],
                graph.total_bytes[node],
                graph.overall_s[node],
                graph.output_bytes[node] if graph.users[node] else 0,
            )
            for n, node in enumerate(order)
        ]
        steps = [0] * (len(order) + 1)
        for n, last in enumerate(last_use):
            steps[n + 1] += self._output[n]
            steps[last + 1] -= self._output[n]
        self._crossing = list(accumulate(steps))
        memory, seconds = sum(graph.total_bytes) or 1, sum(graph.overall_s) or 1
        weights = (1 / len(order) + graph.total_bytes[n] / memory + graph.overall_s[n] / seconds for n in order)
        self._weight = list(accumulate(weights, initial=0.0))

    def cuts(self, low: int, high: int, count: int) -> list[int]:
        """About `count` cuts from low to high: the narrowest in each stretch of like time, memory and length."""
        if high - low < count:
            return list(range(low, high + 1))
        step = (self._weight[high] - self._weight[low]) / count
        marks = {bisect_left(self._weight, self._weight[low] + n * step, low, high) for n in range(count)}
        edges = [*sorted(marks), high + 1]
        return [min(range(one, other), key=self._crossing.__getitem__) for one, other in zip(edges, edges[1:])]

    def prices(
        self, first: int, ends: Sequence[int], as_stage: bool, most_s: float, most_bytes: int
    ) -> Iterator[tuple[int, int, float]]:
        """(end, bytes, seconds) of the runs from `first`: a stage's load, or else the time to receive and to run."""
        rate, sources = self._problem.rate, self._problem.graph.sources
        received, held = set(), set()
        finish: list[float] = []
        memory = entering = leaving = 0
        serial = longest = 0.0
        done = first
        for end in ends:
            for inputs, source_inputs, total, seconds, sent in self._rows[done:end]:
                start = 0.0
                for one, size, is_last_use in inputs:
                    if one < first:
                        memory += size
                        if one not in received:
                            received.add(one)
                            entering += size
                        continue
                    if is_last_use:
                        leaving -= size
                    if finish[one - first] > start:
                        start = finish[one - first]
                for one in source_inputs:
                    if one not in held:
                        held.add(one)
                        memory += sources[one].total_bytes
                finish.append(start + seconds)
                if start + seconds > longest:
                    longest = start + seconds
                memory += total
                serial += seconds
                leaving += sent
            if memory > most_bytes or serial > most_s:
                return
            done = end
            yield end, memory, serial + (entering + leaving) / rate if as_stage else longest + entering / rate
