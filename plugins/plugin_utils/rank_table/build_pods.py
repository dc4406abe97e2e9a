"""Decides whether a job's table has super pods (version 1.2), and which servers are in each."""

from __future__ import annotations

from collections.abc import Iterator

from ...module_utils.errors import FAILED
from ..cluster import Seat
from ..findings import Finding, error, listed, minority, npus, repeats
from ..jobs.job import Job

Pods = dict[str, list[Seat]]

_WITHOUT_PODS = "To connect the servers by RoCE alone, set table_version: '1.0'."


def arrange_pods(job: Job, seats: list[Seat]) -> tuple[Pods, list[Finding]]:
    """No pods means version 1.0. Pods come in the order of their first servers."""
    needs = [key for key in ("logical_super_pods", "backup_addresses") if getattr(job, key)]
    if job.table_version == "1.0" or (job.table_version == "auto" and job.framework == "mindie"):
        message = "needs version 1.2, and this job has 1.0."
        return {}, [error("needs-pods", f"{key} {message}", "Set table_version: '1.2'.") for key in needs]
    a3 = [seat for seat in seats if seat.generation == "a3"]
    findings = [finding for seat in a3 for finding in _unread(seat)]
    inside = [seat for seat in a3 if seat.facts.super_pod_id is not None]
    if not inside and not findings:
        message = "needs A3 servers in a super pod, and the job has none."
        needs += ["table_version 1.2"] if job.table_version == "1.2" else []
        return {}, [error("needs-pods", f"{key} {message}", "Remove that setting.") for key in needs if seats]
    failed = {finding.host for finding in findings}
    for seat in a3:
        if inside and seat.facts.super_pod_id is None and seat.name not in failed:
            message = f"The server is in no super pod, and {inside[0].name} is in one."
            findings.append(seat.error("mixed-pods", [], message, f"Take it out of the job. {_WITHOUT_PODS}"))
    findings += check_sdids(inside)
    names = {host: name for name, hosts in job.logical_super_pods for host in hosts}
    pods: Pods = {}
    for seat in inside:
        pods.setdefault(names.get(seat.name, str(seat.facts.super_pod_id)), []).append(seat)
    return pods, [*findings, *(_logical_pods(job, pods) if names else ())]


def _unread(seat: Seat) -> Iterator[Finding]:
    """A failed query must not pass for "in no pod": the table would silently lose its pods."""
    facts = seat.facts
    split = facts.why("super_pod_id")
    if split or "super_pod" not in facts.subsets:
        reason, fix = (split.reason, split.fix) if split else ("the facts lack it", "Gather the subset super_pod.")
        yield seat.error("pod-unreadable", [], f"The super pod is unknown: {reason}.", fix)
        return
    lacking = (npu for npu, device in seat.devices.items() if device.super_device_id is None)
    for why, ids in seat.reasons("super_device_id", lacking).items():
        if facts.super_pod_id is not None or (why and why.cause == FAILED):
            message = f"The SDID of {npus(ids)} cannot be read: {why.reason if why else 'the facts lack it'}."
            yield seat.error("pod-unreadable", ids, message, f"{why.fix if why else ''} {_WITHOUT_PODS}".lstrip())


def check_sdids(seats: list[Seat]) -> Iterator[Finding]:
    numbered = [
        ((seat.facts.super_pod_id, device.super_device_id), seat, npu)
        for seat in seats
        for npu, device in seat.devices.items()
        if device.super_device_id is not None
    ]
    for ((pod, sdid), seat, npu), (_key, first, first_npu) in repeats(numbered, lambda entry: entry[0]):
        message = f"NPU {npu} has SDID {sdid}, as has NPU {first_npu} of {first.name} in the same super pod, {pod}."
        fix = f"Give each server of a pod its own server index (see npu-smi info -t spod-info). {_WITHOUT_PODS}"
        yield seat.error("duplicate-sdid", [npu], message, fix)


def _logical_pods(job: Job, pods: Pods) -> Iterator[Finding]:
    """Servers outside the job may be listed too, so that one mapping can serve several jobs."""
    members = {member.host for member in job.members}
    places = [(host, name) for name, hosts in job.logical_super_pods for host in hosts if host in members]
    for (host, name), (_host, first) in repeats(places, lambda place: place[0]):
        yield error("logical-pods", f"The server is in both {first} and {name}.", "List it in one pod.", host=host)
    placed = {host for host, _name in places}
    unplaced = [member.host for member in job.members if member.host not in placed]
    if unplaced:
        yield error("logical-pods", f"logical_super_pods lacks {listed(unplaced)}.", "List each of the job's servers.")
    for name, seats in pods.items():
        for seat, usual in minority(seats, lambda seat: seat.facts.super_pod_id):
            message = (
                f"The logical pod {name} joins this server, of super pod {seat.facts.super_pod_id}, "
                f"with {usual.name}, of super pod {usual.facts.super_pod_id}."
            )
            yield seat.error("logical-pods", [], message, "A logical pod can only split a physical one.")
