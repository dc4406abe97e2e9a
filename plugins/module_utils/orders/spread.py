"""The order that asks what a server has of the models and images. It is apart from copies.py, to stay small."""

from __future__ import annotations

from typing import Any, Mapping

from ..spread import looking
from .call import Call, Values


def look(call: Call, request: Mapping[str, Any]) -> Values:
    return {"seen": looking.look(call.host, request)}
