"""What the fuzzer needs to know of one parser."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from ansible.errors import AnsibleFilterError

from plugins.module_utils.errors import AscendError, UnreadableError

REFUSALS = (AscendError, UnreadableError, AnsibleFilterError)


@dataclass(frozen=True)
class Target:
    """`check` may refuse its input with a message, and any other exception is a finding."""

    check: Callable[[bytes], object]
    seeds: Callable[[], Iterable[bytes]]
    is_json: bool = False

    def run(self, data: bytes) -> None:
        with contextlib.suppress(*REFUSALS):
            self.check(data)


def of_text(check: Callable[[str], object], seeds: Callable[[], Iterable[str]]) -> Target:
    """Decoded as a server's files and tools are."""
    return Target(lambda data: check(data.decode("utf-8", "replace")), lambda: map(str.encode, seeds()))


def of_value(check: Callable[[Any], object], seeds: Callable[[], Iterable[Any]]) -> Target:
    """For what Ansible has parsed already."""

    def check_parsed(data: bytes) -> None:
        try:
            value = json.loads(data)
        except (ValueError, RecursionError):
            return
        check(value)

    return of_json(check_parsed, seeds)


def of_json(check: Callable[[bytes], object], seeds: Callable[[], Iterable[Any]]) -> Target:
    return Target(check, lambda: (json.dumps(seed).encode() for seed in seeds()), is_json=True)


def must(call: Callable[..., Any], *arguments: Any) -> Any:
    """For a step that may not refuse, since its input is our own output."""
    try:
        return call(*arguments)
    except REFUSALS as refusal:
        raise AssertionError(f"refused: {refusal}") from refusal
