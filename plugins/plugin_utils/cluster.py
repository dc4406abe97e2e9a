"""The cluster as the planner knows it: each server, and a server as one job uses it."""

from __future__ import annotations

import ipaddress
import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from ..module_utils.errors import AscendError
from ..module_utils.facts import Device, Facts, Unknown
from ..module_utils.job_directories import TABLE_NAME
from ..module_utils.lists import format_ids
from ..module_utils.network.ports import Port
from .findings import Finding, error, npus, plural, short_repr
from .jobs.job import Member
from .options import evaluated, is_unset


@dataclass(frozen=True)
class ExistingFile:
    """A job's file that a server holds now. `ranks` are the server's own, in a table.

    `owners` and `groups` hold every way to name the file's; None stands for the default.
    """

    checksum: str | None
    ranks: str | None = None
    mode: int | None = None
    owners: Sequence[str | None] = ()
    groups: Sequence[str | None] = ()


@dataclass(frozen=True)
class Server:
    """Without `facts`, `problem` says why, with the fix. A server outside --limit is not `in_run`, and has only facts.

    `held` is keyed by job and file name. `saved_addresses` is None where hccn.conf cannot be read.
    """

    name: str
    facts: Facts | None
    problem: str = ""
    in_run: bool = True
    variables: Mapping[str, Any] = field(default_factory=dict)
    existing: Mapping[str, Mapping[str, ExistingFile]] = field(default_factory=dict)
    directory_paths: Mapping[str, str] = field(default_factory=dict)
    ports: Mapping[int, Port] = field(default_factory=dict)
    saved_addresses: Mapping[str, Sequence[str]] | None = None
    container: Mapping[str, Sequence[str]] = field(default_factory=dict)
    missing_accounts: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    model_configs: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    inspection: Mapping[str, Any] = field(default_factory=dict)

    def directory_path(self, job: str) -> str:
        """For a shell on the server."""
        return self.directory_paths.get(job) or posixpath.join(self.directory_paths[""], job)


UNFIT_HEALTH = ("critical", "unknown")
_LEAVE_OUT = "Take the server out of the job."
_BROADCAST = ipaddress.ip_address("255.255.255.255")


@dataclass(frozen=True)
class JobServer:
    """`devices` is keyed by physical id, in numeric order. `named` means that the job lists them."""

    name: str
    facts: Facts
    generation: str
    host_ip: str | None
    container_ip: str | None
    devices: dict[int, Device]
    named: bool

    @property
    def address(self) -> str:
        """Where the job's other servers reach this one's processes."""
        return self.container_ip or self.host_ip or ""

    def error(self, rule: str, ids: list[int], message: str, fix: str) -> Finding:
        return error(rule, message, fix, host=self.name, device=ids[0] if len(ids) == 1 else None)

    def reasons(self, fact: str, ids: Iterable[int]) -> dict[Unknown | None, list[int]]:
        """These NPUs, grouped by why they lack the fact."""
        groups: dict[Unknown | None, list[int]] = {}
        for npu in ids:
            groups.setdefault(self.facts.why(fact, npu), []).append(npu)
        return groups


def resolve_job_server(
    member: Member, server: Server, for_table: bool = True
) -> tuple[JobServer | None, list[Finding]]:
    """A job_server comes back whenever its NPUs are known, so that later checks can report too."""
    facts = server.facts
    if facts is None:
        return None, [error("server-failed", server.problem, "", host=server.name)]
    refusal = _unusable(member, facts, for_table)
    if refusal or facts.generation is None:
        return None, [error(*refusal, host=server.name)] if refusal else []
    present = {device.physical_id: device for device in facts.devices if device.physical_id is not None}
    desired = sorted(present) if member.devices is None else member.devices
    findings: list[Finding] = []
    host_ip, container_ip = (
        _host_address(server, facts, key, findings) if for_table else None for key in ("host_ip", "container_ip")
    )
    devices = {npu: present[npu] for npu in desired if npu in present}
    job_server = JobServer(
        server.name, facts, facts.generation, host_ip, container_ip, devices, member.devices is not None
    )
    absent = [npu for npu in desired if npu not in present]
    if absent:
        fix = f"Name only physical ids that it has: {format_ids(present) or 'none'}."
        findings.append(job_server.error("unknown-npu", absent, f"The server has no {npus(absent)}.", fix))
    if facts.dead_cards and not job_server.named and (for_table or not devices):
        message = f"npu-smi shows {plural(facts.dead_cards, 'dead card')} (NPU ID -1)."
        fix = f"Repair it, swap in a spare server, or name the job's devices among: {format_ids(present) or 'none'}."
        findings.append(job_server.error("dead-card", [], message, fix))
    return job_server if devices else None, [*findings, *(check_health(job_server) if for_table else ())]


def _unusable(member: Member, facts: Facts, for_table: bool) -> tuple[str, str, str] | None:
    unread = facts.why_unreadable(member.devices)
    if unread:
        return "npus-unreadable", f"The NPUs cannot be read: {unread.reason}.", unread.fix
    if facts.generation is None or not (facts.devices or facts.dead_cards):
        return "no-npu", "The server has no NPU.", f"{_LEAVE_OUT} If it should have one, check the driver."
    if for_table and facts.generation == "950":
        message = "The Ascend 950 needs a table of version 2.0, which cannot yet be derived from its tools."
        return "unsupported-generation", message, f"{_LEAVE_OUT} rank_table_info checks a table made elsewhere."
    return None


def _host_address(server: Server, facts: Facts, fact: str, findings: list[Finding]) -> str | None:
    """The variable wins over the fact, which may come from a cache."""
    variable = f"ascend_{fact}"
    fix = f"Set {variable} to an address at which the other servers reach this one."
    try:
        given = evaluated(server.variables.get(variable), variable)
    except AscendError as failure:
        findings.append(error("host-address", str(failure), "", host=server.name))
        return None
    text, why = getattr(facts, fact) if is_unset(given) else str(given).strip(), facts.why(fact)
    if text is None:
        if why or fact == "host_ip":
            message = f"The server's address is unknown: {why.reason if why else 'none was found'}."
            findings.append(error("host-address", message, fix, host=server.name))
        return None
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        findings.append(
            error("host-address", f"{fact} is {short_repr(text)}, not an IP address.", fix, host=server.name)
        )
        return None
    if not is_routable(address):
        message = f"{fact} is {address}, which no other server can reach."
        findings.append(error("host-address", message, fix, host=server.name))
        return None
    return str(address)


def is_routable(address: ipaddress.IPv4Address | ipaddress.IPv6Address) -> bool:
    return not (address.is_loopback or address.is_unspecified or address.is_multicast or address == _BROADCAST)


def check_health(job_server: JobServer) -> Iterator[Finding]:
    fix = "Repair it, or leave it out of the job's devices."
    for npu, device in job_server.devices.items():
        if (device.health or "").lower() in UNFIT_HEALTH:
            ask = f"See: npu-smi info -t health -i {device.card_id} -c {device.chip_id}"
            yield job_server.error("npu-health", [npu], f"NPU {npu} is in {device.health} health.", f"{fix} {ask}")
    for why, ids in job_server.reasons(
        "health", (npu for npu, one in job_server.devices.items() if one.health is None)
    ).items():
        message = f"The health of {npus(ids)} cannot be read: {why.reason if why else 'the facts lack it'}."
        yield job_server.error("npu-health", ids, message, why.fix if why and why.fix else fix)


def table_path(server: Server, job_name: str) -> str:
    return posixpath.join(str(server.variables.get("ascend_config_dir")), job_name, TABLE_NAME)


def parse_address(text: str | None) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """HCCL's strict notation, which allows `%interface` at the end."""
    return _parse_address(text.partition("%")[0][:60]) if text else None


@lru_cache(maxsize=1 << 15)
def _parse_address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(text)
    except ValueError:
        return None
