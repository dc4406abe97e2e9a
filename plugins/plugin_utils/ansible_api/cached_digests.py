"""The private fact in which the cache keeps what each server's job files are made for, for a later run's --limit."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

# By job and file name, as Deployment.digests gives them.
Digests = Mapping[str, Mapping[str, str]]

_FACT = "_ascend_deployed"


def as_fact(digests: Digests) -> dict[str, str]:
    # Text, since hash_behaviour=merge would keep the old keys of a mapping.
    return {_FACT: json.dumps(digests)}


def read_cached_digests(variables: Mapping[str, Any]) -> Digests | None:
    """None where the cache has no such fact, or a damaged one."""
    try:
        stored = json.loads(variables["ansible_facts"][_FACT])
        return {job: dict(digests) for job, digests in stored.items()}
    except (LookupError, ValueError, TypeError, AttributeError):
        return None
