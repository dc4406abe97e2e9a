"""Typed access to one mapping of a config.json."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..partitioning import given

_LARGEST = 10**8


@dataclass(frozen=True)
class Config:
    values: Mapping[str, Any]

    def size(self, key: str, default: int | None = None, least: int = 1, most: int = _LARGEST) -> int:
        value = self.values.get(key)
        return given.whole(default if value is None else value, f"The config's {key}", least, most)

    def optional(self, key: str) -> int | None:
        return None if self.values.get(key) is None else self.size(key)

    def flag(self, key: str) -> bool:
        return given.switch(self.values.get(key) or False, f"The config's {key}")

    def first_of(self, *keys: str) -> str:
        """Releases of transformers save some values under different keys."""
        return next((key for key in keys if self.values.get(key) is not None), keys[0])
