"""The rules that keep one job from breaking another: no NPU or port claimed twice, no network change under a job."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations

from ...module_utils.hccn_tool import ip_of
from ..cluster import Server
from ..findings import Finding, error, join_names, npus, repeats, warning
from ..jobs.job import Job, Member
from ..network.planning import ServerNetwork


def check_overlaps(jobs: Iterable[Job]) -> Iterator[Finding]:
    """Each of the two jobs gets a finding."""
    claims: dict[str, list[tuple[Job, Member]]] = {}
    for job in jobs:
        for member in job.members:
            claims.setdefault(member.host, []).append((job, member))
    for host, claimed in claims.items():
        for (job, one), (rival, other) in permutations(claimed, 2):
            named = [set(member.devices) for member in (one, other) if member.devices is not None]
            shared = sorted(set.intersection(*named)) if named else []
            if shared or not named:
                message = f"Job {rival.name} also claims {npus(shared) if shared else 'every NPU'}."
                fix = "Give the two jobs different hosts or devices."
                device = shared[0] if len(shared) == 1 else None
                yield error("npu-claimed-twice", message, fix, job=job.name, host=host, device=device)


def check_host_ports(jobs: list[Job]) -> Iterator[Finding]:
    claims = [
        (member.host, job.host_port + npu, job.name)
        for job in jobs
        if job.host_port
        for member in job.members
        for npu in member.devices or ()
    ]
    clashes = {(host, job, rival): port for (host, port, job), (*_, rival) in repeats(claims, lambda claim: claim[:2])}
    for (host, job, rival), port in clashes.items():
        message = f"Job {rival} uses host port {port} here too."
        yield warning("duplicate-host-port", message, "Give both jobs the same host_port.", job=job, host=host)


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
        [f"the NPU network of {join_names(sorted(held.servers))} stays as it is, for a refused job"]
        if held.servers
        else []
    )
