"""A server's CPUs as sysfs shows them. The login's own affinity mask plays no part."""

from __future__ import annotations

import platform

from .errors import UNSUPPORTED, UnreadableError
from .facts import Cpus
from .host import Host
from .id_ranges import HIGHEST_CPU, format_ids, parse_ids

_CPUS = "/sys/devices/system/cpu"


def read_cpus(host: Host) -> Cpus:
    online = _cpu_list(host, f"{_CPUS}/online")
    if not online:
        raise UnreadableError(f"{_CPUS}/online lists no CPU", cause=UNSUPPORTED)
    has_smt = (host.read(f"{_CPUS}/smt/active") or "").strip() != "0"
    cores = _groups(host, online, "thread_siblings_list") if has_smt else []
    return Cpus(
        architecture=platform.machine(),
        online=format_ids(online),
        shared_cores=tuple(format_ids(core) for core in cores if len(core) > 1),
        sockets=tuple(map(format_ids, _groups(host, online, "core_siblings_list"))),
    )


def _groups(host: Host, online: list[int], name: str) -> list[list[int]]:
    """One read for each group, not for each CPU."""
    groups, left = [], set(online)
    for cpu in online:
        if cpu in left:
            group = [one for one in _cpu_list(host, f"{_CPUS}/cpu{cpu}/topology/{name}") if one in left]
            groups += [group] if group else []
            left.difference_update(group)
    return groups


def _cpu_list(host: Host, path: str) -> list[int]:
    try:
        return parse_ids(host.read(path) or "", HIGHEST_CPU)
    except ValueError as error:
        raise UnreadableError(f"{path} cannot be read: {error}", "Check that /sys is mounted whole.") from None
