"""Keeps the NPU network as it is wherever a change would leave a job with a table of old addresses."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ...module_utils.hccn_tool import ip_of
from ..findings import Finding, error, listed, npus
from ..jobs.job import Job
from ..network.planning import ServerNetwork
from .server import Server


@dataclass(frozen=True)
class HeldBack:
    """`jobs` are those that are refused only for this."""

    servers: set[str]
    jobs: set[str]


def hold_back(
    networks: Mapping[str, ServerNetwork], servers: Mapping[str, Server], jobs: Sequence[Job], refused: Collection[str]
) -> HeldBack:
    """`servers` have their addresses of now. A job moves with all of its servers or with none."""
    changing = {host: network for host, network in networks.items() if network.pending}
    hosts_of = {job.name: changing.keys() & {member.host for member in job.members} for job in jobs}
    stopped: set[str] = set()
    while True:
        blocked = {name for name, hosts in hosts_of.items() if name in refused or hosts & stopped}
        kept = {device.ip for host in stopped for facts in [servers[host].facts] if facts for device in facts.devices}
        waiting = {
            host for host, network in changing.items() if kept.intersection(map(ip_of, network.new_addresses.values()))
        }
        grown = stopped.union(waiting, *(hosts_of[name] for name in blocked))
        if grown == stopped:
            return HeldBack(stopped, blocked.difference(refused))
        stopped = grown


def check_bystanders(
    networks: Mapping[str, ServerNetwork], servers: Mapping[str, Server], unchosen: Sequence[Job]
) -> Iterator[Finding]:
    """An NPU of a job that is not chosen may get its first address, and no other change."""
    for name, member in ((job.name, member) for job in unchosen for member in job.members if member.host in networks):
        facts = servers[member.host].facts
        addressed = {device.physical_id for device in facts.devices if device.ip} if facts else set()
        due = [
            npu for npu in networks[member.host].pending if npu in addressed and npu in (member.devices or addressed)
        ]
        if due:
            message = f"The network of {npus(due)} would change under job {name}, which is not chosen."
            yield error("network-refused", message, "Add it to ascend_only_jobs.", host=member.host)


def describe(held: HeldBack) -> list[str]:
    return (
        [f"the NPU network of {listed(sorted(held.servers))} stays as it is, for a refused job"] if held.servers else []
    )
