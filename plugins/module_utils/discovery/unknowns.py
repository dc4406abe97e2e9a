"""Collects the reasons why facts are null."""

from __future__ import annotations

import threading
from typing import Callable, TypeVar

from ..errors import UnreadableError
from ..facts import Unknown

T = TypeVar("T")


class Unknowns:
    """Safe in threads. NPUs that share a reason share an entry."""

    def __init__(self) -> None:
        self._devices: dict[tuple[str, str, str, str], set[int]] = {}
        self._lock = threading.Lock()

    def add(self, fact: str, error: UnreadableError, device: int | None = None) -> None:
        with self._lock:
            devices = self._devices.setdefault((fact, error.cause, error.reason, error.fix), set())
            if device is not None:
                devices.add(device)

    def attempt(self, fact: str, read: Callable[[], T], device: int | None = None) -> T | None:
        try:
            return read()
        except UnreadableError as error:
            self.add(fact, error, device)
            return None

    def entries(self) -> tuple[Unknown, ...]:
        entries = [Unknown(key[0], tuple(sorted(devices)), *key[1:]) for key, devices in self._devices.items()]
        return tuple(sorted(entries, key=lambda entry: (entry.fact, entry.devices, entry.reason)))
