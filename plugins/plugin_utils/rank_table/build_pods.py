"""Decides whether a job's table has super pods (version 1.2), and which servers are in each."""

from __future__ import annotations

from collections.abc import Iterator

from ...module_utils.errors import FAILED
from ..cluster import JobServer
from ..findings import Finding, error, join_names, minority, npus, repeats
from ..jobs.job import Job

Pods = dict[str, list[JobServer]]

_WITHOUT_PODS = "To connect the servers by RoCE alone, set table_version: '1.0'."


def arrange_pods(job: Job, job_servers: list[JobServer]) -> tuple[Pods, list[Finding]]:
    """No pods means version 1.0. Pods come in the order of their first servers."""
    needs = [key for key in ("logical_super_pods", "backup_addresses") if getattr(job, key)]
    if job.table_version == "1.0" or (job.table_version == "auto" and job.framework == "mindie"):
        message = "needs version 1.2, and this job has 1.0."
        return {}, [error("needs-pods", f"{key} {message}", "Set table_version: '1.2'.") for key in needs]
    a3 = [job_server for job_server in job_servers if job_server.generation == "a3"]
    findings = [finding for job_server in a3 for finding in _unread(job_server)]
    inside = [job_server for job_server in a3 if job_server.facts.super_pod_id is not None]
    if not inside and not findings:
        message = "needs A3 servers in a super pod, and the job has none."
        needs += ["table_version 1.2"] if job.table_version == "1.2" else []
        return {}, [error("needs-pods", f"{key} {message}", "Remove that setting.") for key in needs if job_servers]
    failed = {finding.host for finding in findings}
    for job_server in a3:
        if inside and job_server.facts.super_pod_id is None and job_server.name not in failed:
            message = f"The server is in no super pod, and {inside[0].name} is in one."
            findings.append(job_server.error("mixed-pods", [], message, f"Take it out of the job. {_WITHOUT_PODS}"))
    findings += check_sdids(inside)
    names = {host: name for name, hosts in job.logical_super_pods for host in hosts}
    pods: Pods = {}
    for job_server in inside:
        pods.setdefault(names.get(job_server.name, str(job_server.facts.super_pod_id)), []).append(job_server)
    return pods, [*findings, *(_logical_pods(job, pods) if names else ())]


def _unread(job_server: JobServer) -> Iterator[Finding]:
    """A failed query must not pass for "in no pod": the table would silently lose its pods."""
    facts = job_server.facts
    split = facts.why("super_pod_id")
    if split or "super_pod" not in facts.subsets:
        reason, fix = (split.reason, split.fix) if split else ("the facts lack it", "Gather the subset super_pod.")
        yield job_server.error("pod-unreadable", [], f"The super pod is unknown: {reason}.", fix)
        return
    lacking = (npu for npu, device in job_server.devices.items() if device.super_device_id is None)
    for why, ids in job_server.reasons("super_device_id", lacking).items():
        if facts.super_pod_id is not None or (why and why.cause == FAILED):
            message = f"The SDID of {npus(ids)} cannot be read: {why.reason if why else 'the facts lack it'}."
            yield job_server.error("pod-unreadable", ids, message, f"{why.fix if why else ''} {_WITHOUT_PODS}".lstrip())


def check_sdids(job_servers: list[JobServer]) -> Iterator[Finding]:
    numbered = [
        ((job_server.facts.super_pod_id, device.super_device_id), job_server, npu)
        for job_server in job_servers
        for npu, device in job_server.devices.items()
        if device.super_device_id is not None
    ]
    for ((pod, sdid), job_server, npu), (_key, first, first_npu) in repeats(numbered, lambda entry: entry[0]):
        message = f"NPU {npu} has SDID {sdid}, as has NPU {first_npu} of {first.name} in the same super pod, {pod}."
        fix = f"Give each server of a pod its own server index (see npu-smi info -t spod-info). {_WITHOUT_PODS}"
        yield job_server.error("duplicate-sdid", [npu], message, fix)


def _logical_pods(job: Job, pods: Pods) -> Iterator[Finding]:
    """Servers outside the job may be listed too, so that one mapping can serve several jobs."""
    members = {member.host for member in job.members}
    places = [(host, name) for name, hosts in job.logical_super_pods for host in hosts if host in members]
    for (host, name), (_host, first) in repeats(places, lambda place: place[0]):
        yield error("logical-pods", f"The server is in both {first} and {name}.", "List it in one pod.", host=host)
    placed = {host for host, _name in places}
    unplaced = [member.host for member in job.members if member.host not in placed]
    if unplaced:
        yield error(
            "logical-pods", f"logical_super_pods lacks {join_names(unplaced)}.", "List each of the job's servers."
        )
    for name, job_servers in pods.items():
        for job_server, usual in minority(job_servers, lambda job_server: job_server.facts.super_pod_id):
            message = (
                f"The logical pod {name} joins this server, of super pod {job_server.facts.super_pod_id}, "
                f"with {usual.name}, of super pod {usual.facts.super_pod_id}."
            )
            yield job_server.error("logical-pods", [], message, "A logical pod can only split a physical one.")
