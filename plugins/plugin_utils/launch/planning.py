"""Plans a job's launch files, and checks that jobs which share a server do not share a port."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import permutations

from ...module_utils.errors import NOT_SET, AscendError
from ..cluster import JobServer, Server, table_path
from ..cpu_binding import Share
from ..findings import Finding, error, minority, warning
from ..jobs.job import Job
from .environment import PORTS, Placement, read_env, service_ports, variables
from .frameworks import run_arguments
from .model import fit_model
from .scripts import docker_script, env_script, run_script

_HOST_RANGE = "HCCL_HOST_SOCKET_PORT_RANGE"


@dataclass(frozen=True)
class PortClaim:
    job: str
    host: str
    variable: str
    ports: range


def place_job(
    job: Job, job_servers: list[JobServer], shares: Mapping[str, Mapping[int, Share]], servers: Mapping[str, Server]
) -> tuple[list[Placement], list[Finding]]:
    """`job_servers` are in rank order."""
    envs = {}
    findings: dict[str, Finding] = {}
    for member in job.members:
        try:
            envs[member.host] = read_env(dict(member.env or ()))
        except AscendError as refusal:
            findings.setdefault(str(refusal), error("bad-setting", str(refusal), ""))
    model = None
    try:
        if (
            job.model
            and len(job_servers) == len(job.members)
            and any(servers[job_server.name].in_run for job_server in job_servers)
        ):
            model = fit_model(job, job_servers, servers)
    except AscendError as refusal:
        findings[str(refusal)] = error("model-refused", str(refusal), "")
    world_size = sum(len(job_server.devices) for job_server in job_servers)
    places = [
        Placement(
            job,
            job_server,
            job_servers[0],
            rank,
            len(job_servers),
            world_size,
            shares.get(job_server.name, {}),
            envs.get(job_server.name, {}),
            model,
        )
        for rank, job_server in enumerate(job_servers)
    ]
    return places, [*findings.values(), *_check(job, places)]


def _check(job: Job, places: list[Placement]) -> Iterator[Finding]:
    for place in places:
        job_server = place.job_server
        logic_ids = [device.logic_id or 0 for device in job_server.devices.values()]
        if logic_ids != sorted(set(logic_ids)):
            message = "The NPUs' logic ids do not follow their physical ids, so launchers would not follow the table."
            yield job_server.error(
                "logic-order", [], message, "Reload the driver, and report the output of npu-smi info -m."
            )
        why = job_server.facts.why("host_interface")
        if why and why.cause == NOT_SET and not job_server.container_ip and "HCCL_IF_IP" not in place.own:
            message = f"HCCL_IF_IP must be the address of a host NIC, but {why.reason}."
            yield warning("host-interface", message, why.fix, host=job_server.name)
    for place, usual in minority(
        places if job.framework == "vllm" else (), lambda place: len(place.job_server.devices)
    ):
        message = f"vLLM needs as many NPUs here as on {usual.job_server.name}."
        yield place.job_server.error("uneven-servers", [], message, "Give every server of the job the same number.")
    for name in (name for name, (_count, master_only) in PORTS.items() if master_only):
        for place, usual in minority(places, lambda place: place.own.get(name, "")):  # noqa: B023
            message = f"env gives {name} another value here than on {usual.job_server.name}."
            yield place.job_server.error("setting-differs", [], message, "Give all of the job's servers the same.")


def launch_files(place: Placement, server: Server) -> dict[str, bytes]:
    directory = posixpath.dirname(table_path(server, place.job.name))
    return {
        "env.sh": env_script(place, directory),
        "run.sh": run_script(place, run_arguments(place)),
        "docker.sh": docker_script(place, directory, server.container),
    }


def claim_ports(places: list[Placement]) -> Iterator[PortClaim]:
    for place in places:
        env, owner = variables(place), (place.job.name, place.job_server.name)
        if not place.node_rank:
            yield PortClaim(*owner, "service", service_ports(place))
        # HCCL takes this in place of its base port.
        spans = re.findall("([0-9]{1,5})(?:-([0-9]{1,5}))?", env.get(_HOST_RANGE, ""))
        yield from (PortClaim(*owner, _HOST_RANGE, range(int(low), int(high or low) + 1)) for low, high in spans)
        if spans:
            del env["HCCL_IF_BASE_PORT"]
        for name, (count, master_only) in PORTS.items():
            if name in env and not (master_only and place.node_rank):
                yield PortClaim(*owner, name, range(int(env[name]), int(env[name]) + count))


def check_ports(claims: list[PortClaim]) -> Iterator[Finding]:
    """Each of the two jobs gets a finding."""
    by_host: dict[str, list[PortClaim]] = {}
    for claim in claims:
        by_host.setdefault(claim.host, []).append(claim)
    for host, claimed in by_host.items():
        for one, other in permutations(claimed, 2):
            port = max(one.ports.start, other.ports.start)
            if port in one.ports and port in other.ports:
                message = f"Its {one.variable} and the {other.variable} of job {other.job} both take port {port}."
                yield error("port-clash", message, "Set another port in env, or none.", job=one.job, host=host)
