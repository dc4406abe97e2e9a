"""Drafts one job's files, part by part. A draft with an error is never written."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from ...module_utils.errors import AscendError
from ...module_utils.job_directories import TABLE_NAME
from ...module_utils.table_limits import path_problem
from ..cluster import Server, table_path, take_seat
from ..cpu_binding import OPTIONS, Share, as_file, bind, read_options
from ..findings import Finding, error, errors, shown, warning
from ..jobs.job import Job
from ..launch.exports import config_map
from ..launch.planning import launch_files, place_job
from ..memory.numa_config import numa_configs
from ..memory.pools import check_fit, options_file, read_group
from ..rank_table.build import plan_table
from ..rank_table.framework_rules import check_mindie_path, check_mode
from ..rank_table.repair import serialise
from .plan import CPUS, LAUNCH, MEMORY, TABLE, Draft

CONFIG_MAP = "configmap.yaml"
Shares = Mapping[int, Share]


class Drafter:
    def __init__(self, servers: Mapping[str, Server], parts: Collection[str], kubernetes: bool) -> None:
        self._kubernetes = kubernetes
        self._servers = servers
        self._parts = parts
        self._bindings: dict[object, Shares] = {}

    def draft(self, job: Job) -> Draft:
        draft = self._seat(job)
        draft.findings.extend(check_destinations(job, self._servers))
        draft.files.update({seat.name: {} for seat in draft.seats if self._servers[seat.name].in_run})
        if draft.table and TABLE in self._parts:
            self._add_table(draft, serialise(draft.table))
        shares = self._bind(draft) if job.cpu_binding and {CPUS, LAUNCH} & set(self._parts) else {}
        if CPUS in self._parts:
            draft.add("cpu_binding.json", {host: as_file(own.values()) for host, own in shares.items()})
        if MEMORY in self._parts:
            _draft_memory(draft)
        if LAUNCH in self._parts and draft.seats:
            places, findings = place_job(job, draft.seats, shares, self._servers)
            draft.findings.extend(findings)
            draft.places.extend(places if draft.table else ())
            for place in places if not errors(draft.findings) else ():
                if place.seat.name in draft.files:
                    draft.files[place.seat.name].update(launch_files(place, self._servers[place.seat.name]))
        return draft

    def _add_table(self, draft: Draft, table: bytes) -> None:
        draft.add(TABLE_NAME, dict.fromkeys(draft.files, table))
        draft.copies[TABLE_NAME] = table
        try:
            draft.copies.update({CONFIG_MAP: config_map(draft.job.name, table)} if self._kubernetes else {})
        except AscendError as refusal:
            draft.findings.append(error("export-refused", str(refusal), ""))

    def _seat(self, job: Job) -> Draft:
        if {TABLE, LAUNCH} & set(self._parts) or (MEMORY in self._parts and job.numa_config):
            planned = plan_table(job, self._servers)
            return Draft(job, planned.seats, planned.table, planned.findings)
        taken = [take_seat(member, self._servers[member.host], for_table=False) for member in job.members]
        return Draft(
            job, [seat for seat, _found in taken if seat], None, [one for _seat, found in taken for one in found]
        )

    def _bind(self, draft: Draft) -> dict[str, Shares]:
        shares: dict[str, Shares] = {}
        for seat in (seat for seat in draft.seats if seat.name in draft.files):
            facts, variables = seat.facts, self._servers[seat.name].variables
            if not facts.cpus and not facts.numa_nodes:
                message = "The server's /sys shows no CPUs, so it gets no CPU binding."
                draft.findings.append(
                    warning("cpus-unknown", message, "Mount /sys, or set cpu_binding: false.", host=seat.name)
                )
                continue
            try:
                options = read_options({f"ascend_{key}": variables.get(f"ascend_{key}") for key in OPTIONS})
                # Servers of one kind have one plan.
                npus = tuple((one.physical_id, one.chip_id, one.bus_id, one.numa_node) for one in facts.devices)
                kind = (options, facts.cpus, facts.numa_nodes, facts.pci_npus, facts.dead_cards, npus)
                if kind not in self._bindings:
                    self._bindings[kind] = bind(facts, options)
                shares[seat.name] = {npu: self._bindings[kind][npu] for npu in seat.devices}
            except AscendError as refusal:
                draft.findings.append(error("cpu-binding", str(refusal), "", host=seat.name))
        return shares


def _draft_memory(draft: Draft) -> None:
    try:
        if draft.job.memory_pools is not None:
            group = read_group(draft.job.memory_pools)
            draft.findings.extend(
                check_fit(group, [(seat.name, one) for seat in draft.seats for one in seat.devices.values()])
            )
            draft.add("ge_options.json", dict.fromkeys(draft.files, options_file(group)))
        if draft.job.numa_config and draft.table:
            draft.add("numa_config.json", numa_configs(draft.seats, draft.table))
    except AscendError as refusal:
        draft.findings.append(error("memory-group", str(refusal), ""))


def check_destinations(job: Job, servers: Mapping[str, Server]) -> Iterator[Finding]:
    paths = {table_path(servers[member.host], job.name): member.host for member in reversed(job.members)}
    for path, host in paths.items():
        problem = path_problem(path) if path.startswith("/") else "it is not absolute"
        if problem:
            message = f"The table cannot be {shown(path)}: {problem}."
            yield error("file-name", message, "Correct ascend_config_dir.", host=host)
        elif job.framework == "mindie":
            yield from check_mindie_path(path)
    for member in job.members:
        for key, missing in servers[member.host].missing_accounts.items():
            if getattr(member, key) in missing:
                yield error("file-owner", missing[getattr(member, key)], "", host=member.host)
    yield from check_mode(int(job.mode, 8), job.framework)
    if job.framework == "mindie" and len(job.members) > 1 and any(member.owner is None for member in job.members):
        message = "MindIE reads only a table that belongs to the uid that runs it, and this one is the login user's."
        yield warning("file-owner", message, "Set the job's owner; in a container, to the container's numeric uid.")
