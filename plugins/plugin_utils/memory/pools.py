"""Reads memory pools, and gives GE's verdict on them: the option ge.flowGraphMemMaxSize."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from ...module_utils.errors import AscendError
from ...module_utils.facts import Device
from ...module_utils.lists import in_ascii
from ..findings import Finding, error, short_repr, suggestion, warning
from ..options import evaluated

OPTION = "ge.flowGraphMemMaxSize"
KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
_MOST_POOLS = 128
_MOST_BYTES = 256 * GIB
# GE's manual allows one more, but GE reads the limit into 32 bits with a sign.
_HIGHEST_LIMIT = 2 * GIB - 1
_DEFAULT = str(10 * GIB)
_UNITS = {"b": 1, "kib": KIB, "mib": MIB, "gib": GIB}
_AMOUNT = re.compile(r"([0-9]{1,20}(?:\.[0-9]{1,20})?) *([a-z]*)")
_FORM = "Write SIZE or SIZE:LIMIT for each pool, divided by commas, such as 8GiB:2MiB,2GiB."


@dataclass(frozen=True)
class Pool:
    """In bytes. A limit of 0 is none."""

    size: int
    limit: int


@dataclass(frozen=True)
class Group:
    option: str
    pools: tuple[Pool, ...]

    @property
    def size(self) -> int:
        return sum(pool.size for pool in self.pools)

    def as_dict(self) -> dict[str, Any]:
        """GE floors each value to KB, and the total only after summing."""
        pools = [{"size_kb": pool.size // KIB, "alloc_limit_kb": pool.limit // KIB} for pool in self.pools]
        return {"option": self.option, "group_kb": self.size // KIB, "pools": pools}


def read_group(value: Any) -> Group:
    """An empty text is GE's default, which is then spelled out: GE refuses an empty option."""
    value = evaluated(value, "The pools")
    if isinstance(value, (int, float)):
        raise AscendError(
            f"The pools are the bare number {short_repr(value)}, and YAML makes a number of 4096:0 too. "
            "Put the value in quotes, or give it a unit such as GiB."
        )
    if not isinstance(value, (str, list)) or value == []:
        raise AscendError(f"The pools are {short_repr(value)}. {_FORM}")
    ge_syntax = isinstance(value, str) and not re.search("[A-Za-z]", value)
    value = in_ascii(value) if isinstance(value, str) and not ge_syntax else value
    items = (value or _DEFAULT).split(",", _MOST_POOLS) if isinstance(value, str) else value
    if len(items) > _MOST_POOLS:
        raise AscendError(f"Pool {_MOST_POOLS + 1} is one too many. GE takes at most {_MOST_POOLS} pools.")
    pools = tuple(_pool(item, number, ge_syntax) for number, item in enumerate(items, 1))
    faults = list(_faults(pools))
    if faults:
        raise AscendError(" ".join(faults[:8]))
    spelled = ",".join(f"{pool.size}:{pool.limit}" if pool.limit else str(pool.size) for pool in pools)
    return Group(str(value) if ge_syntax and value else spelled, pools)


def in_units(size: int) -> str:
    unit, factor = next(
        (unit, _UNITS[unit.lower()]) for unit in ("GiB", "MiB", "KiB", "B") if not size % _UNITS[unit.lower()]
    )
    return f"{size // factor}{unit}"


def _pool(item: Any, number: int, ge_syntax: bool) -> Pool:
    if ge_syntax and not re.fullmatch("[0-9]{1,12}(:[0-9]{1,10})?", item):
        nearest = ":".join(str(int(part)) for part in re.findall(r"\d{1,30}", item)[:2])
        fix = f"The nearest valid spelling is {nearest}." if nearest and nearest != item else _FORM
        raise AscendError(
            f"Pool {number} is {short_repr(item)}, but GE takes SIZE or SIZE:LIMIT, of up to 12 and 10 ASCII digits. {fix}"
        )
    if isinstance(item, dict):
        for key in item.keys() - {"size", "alloc_limit"}:
            nearest = suggestion(str(key), ("size", "alloc_limit"))
            raise AscendError(
                f"Pool {number} has the key {short_repr(key)}. {nearest}Give size, and alloc_limit if any."
            )
        size, limit = item.get("size"), item.get("alloc_limit")
    elif isinstance(item, str):
        size, colon, limit = in_ascii(item).partition(":")
        limit = limit if colon else None
    else:
        raise AscendError(f"Pool {number} is {short_repr(item)}. Write it as {{size: 8GiB, alloc_limit: 2MiB}}.")
    return Pool(_bytes(size, f"Pool {number}'s size"), 0 if limit is None else _bytes(limit, f"Pool {number}'s limit"))


def _bytes(value: Any, label: str) -> int:
    match = _AMOUNT.fullmatch(str(value).strip().lower()) if isinstance(value, (str, int)) else None
    unit = match[2] or "b" if match else ""
    if match and unit in ("k", "kb", "m", "mb", "g", "gb"):
        decimal = int(Fraction(match[1]) * 1000 ** ("kmg".index(unit[0]) + 1))
        raise AscendError(
            f"{label} is {short_repr(value)}, which may mean powers of 1000 or of 1024. "
            f"Write {match[1]}{unit[0].upper()}iB, or {decimal}B."
        )
    if not match or unit not in _UNITS:
        raise AscendError(f"{label} is {short_repr(value)}. Write bytes, or a number with KiB, MiB or GiB.")
    amount = Fraction(match[1]) * _UNITS[unit]
    if amount.denominator != 1:
        raise AscendError(f"{label} is {short_repr(value)}, no whole number of bytes. The nearest is {round(amount)}B.")
    return int(amount)


def _faults(pools: tuple[Pool, ...]) -> Iterator[str]:
    """In GE's order: a pool's limit, then its size, then the total."""
    for number, pool in enumerate(pools, 1):
        limit = f"Pool {number}'s limit is {pool.limit} bytes"
        highest = max(min(pool.size, _HIGHEST_LIMIT), KIB)
        if pool.limit > _HIGHEST_LIMIT:
            yield f"{limit}, and GE takes less than 2GiB. The nearest valid limit is {highest}."
        elif 0 < pool.limit < KIB:
            yield f"{limit}, and GE takes at least {KIB}. Use {KIB}, or 0 for no limit."
        elif pool.limit > pool.size:
            yield f"{limit}, more than the pool. The nearest valid limit is {highest if pool.size >= KIB else 0}."
        if not KIB <= pool.size <= _MOST_BYTES:
            nearest = min(max(pool.size, KIB), _MOST_BYTES)
            yield f"Pool {number} is {pool.size} bytes, outside 1KiB to 256GiB. The nearest valid size is {nearest}."
    excess = sum(pool.size for pool in pools) - _MOST_BYTES
    if excess > 0 and all(pool.size <= _MOST_BYTES for pool in pools):
        yield f"The pools come to {excess} bytes more than GE's total of 256GiB. {shrink(pools, excess)}"


def shrink(pools: tuple[Pool, ...], excess: int) -> str:
    number, largest = max(enumerate(pools, 1), key=lambda entry: entry[1].size)
    if largest.size - excess < KIB:
        return f"Take {in_units(excess)} off them."
    return f"The nearest valid size for pool {number} is {in_units(largest.size - excess)}."


def options_file(group: Group) -> bytes:
    return (json.dumps({OPTION: group.option}, indent=2) + "\n").encode()


def check_fit(group: Group, npus: Sequence[tuple[str, Device]]) -> Iterator[Finding]:
    """`npus` pairs each NPU with its server. Only the smallest, and the fullest, is named."""
    size = f"The memory group is {in_units(group.size)}"
    totals = [(device.memory_total_mb, host, device) for host, device in npus if device.memory_total_mb]
    if len(totals) < len(npus) or not npus:
        message = "The memory of some or all NPUs is unknown, so the memory group was not held against it."
        yield warning("memory-unknown", message, "Check that npu-smi info shows it.")
    if totals:
        total, host, device = min(totals, key=lambda entry: entry[0])
        frees = [(mb - (one.memory_used_mb or 0), name, one) for mb, name, one in totals]
        free, fullest_host, fullest = min(frees, key=lambda entry: entry[0])
        if group.size > total * MIB:
            message = f"{size}, and NPU {device.physical_id} has {in_units(total * MIB)}."
            fix = shrink(group.pools, group.size - total * MIB)
            yield error("memory-too-large", message, fix, host=host, device=device.physical_id)
        elif group.size > free * MIB:
            message = f"{size}, and NPU {fullest.physical_id} has {free}MiB free now."
            fix = "Stop what runs there before the job starts, or make the pools smaller."
            yield warning("memory-not-free", message, fix, host=fullest_host, device=fullest.physical_id)
    if all(pool.limit for pool in group.pools):
        message = (
            f"Every pool has a limit, so a request above {in_units(max(pool.limit for pool in group.pools))} fails."
        )
        yield warning("memory-all-limited", message, "Leave one pool without a limit.")
