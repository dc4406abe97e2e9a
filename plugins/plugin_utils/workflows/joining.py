"""Lets orders travel with those of another round, since each round costs a task on every server."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from ..orders import Answer, Order
from .workflow import Answers, Round, Step


def alongside(
    main: Round, orders: Mapping[str, Order], take: Callable[[Answers], None], contents: Mapping[str, str] | None = None
) -> Round:
    """Each server carries out its order of `orders` after that of `main`. `take` gets those answers first."""
    if not orders:
        return main
    joined = dict(main.orders)
    for host, second in orders.items():
        joined[host] = _join(joined[host], second) if host in joined else second
    then = partial(_split, list(main.orders), main.then, list(orders), take)
    return replace(main, orders=joined, then=then, contents={**main.contents, **(contents or {})})


def _join(first: Order, second: Order) -> Order:
    """As module_utils/orders/call.py takes it."""
    arguments = {"first": first.arguments, "second": second.arguments}
    contents, files = [*first.contents, *second.contents], {**first.files, **second.files}
    return Order(f"{first.name}+{second.name}", arguments, contents, files)


def _split(
    firsts: list[str],
    then: Callable[[Answers], Step],
    seconds: list[str],
    take: Callable[[Answers], None],
    answers: Answers,
) -> Step:
    both = set(firsts).intersection(seconds)

    def part(host: str, name: str) -> Answer:
        answer = answers[host]
        return Answer(**answer.values[name], time=answer.time) if host in both and not answer.failure else answer

    take({host: part(host, "second") for host in seconds})
    return then({host: part(host, "first") for host in firsts})
