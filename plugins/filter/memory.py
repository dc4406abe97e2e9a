"""The filter memory_pools. It is documented in memory_pools.yml."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ansible.errors import AnsibleFilterError

from ..module_utils.errors import AscendError
from ..plugin_utils.memory.pools import read_group
from ..plugin_utils.options import plain


def memory_pools(pools: Any) -> dict[str, Any]:
    try:
        return read_group(plain(pools)).as_dict()
    except AscendError as failure:
        raise AnsibleFilterError(str(failure)) from None


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"memory_pools": memory_pools}
