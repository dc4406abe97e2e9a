"""Drafts one job's files, part by part. A draft with an error is never written."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from ...module_utils.errors import AscendError
from ...module_utils.job_directories import TABLE_NAME
from ...module_utils.table_limits import path_problem
from ..cluster import Server, resolve_job_server, table_path
from ..cpu_binding import OPTIONS, Share, as_file, bind, read_options
from ..findings import Finding, error, errors, short_repr, warning
from ..jobs.job import Job
from ..launch.exports import config_map
from ..launch.planning import launch_files, place_job
from ..memory.numa_config import numa_configs
from ..memory.pools import check_fit, options_file, read_group
from ..rank_table.build import plan_table
from ..rank_table.framework_rules import check_mindie_path, check_mode
from ..rank_table.repair import serialise
from .plan import CPUS, LAUNCH, MEMORY, TABLE, JobFiles

CONFIG_MAP = "configmap.yaml"
Shares = Mapping[int, Share]


class Drafter:
    def __init__(self, servers: Mapping[str, Server], parts: Collection[str], kubernetes: bool) -> None:
        self._kubernetes = kubernetes
        self._servers = servers
        self._parts = parts
        self._bindings: dict[object, Shares] = {}

    def draft(self, job: Job) -> JobFiles:
        draft = self._job_server(job)
        draft.findings.extend(check_destinations(job, self._servers))
        draft.files.update(
            {job_server.name: {} for job_server in draft.job_servers if self._servers[job_server.name].in_run}
        )
        if draft.table and TABLE in self._parts:
            self._add_table(draft, serialise(draft.table))
        shares = self._bind(draft) if job.cpu_binding and {CPUS, LAUNCH} & set(self._parts) else {}
        if CPUS in self._parts:
            draft.add("cpu_binding.json", {host: as_file(own.values()) for host, own in shares.items()})
        if MEMORY in self._parts:
            _draft_memory(draft)
        if LAUNCH in self._parts and draft.job_servers:
            places, findings = place_job(job, draft.job_servers, shares, self._servers)
            draft.findings.extend(findings)
            draft.places.extend(places if draft.table else ())
            for place in places if not errors(draft.findings) else ():
                if place.job_server.name in draft.files:
                    draft.files[place.job_server.name].update(launch_files(place, self._servers[place.job_server.name]))
        return draft

    def _add_table(self, draft: JobFiles, table: bytes) -> None:
        draft.add(TABLE_NAME, dict.fromkeys(draft.files, table))
        draft.copies[TABLE_NAME] = table
        try:
            draft.copies.update({CONFIG_MAP: config_map(draft.job.name, table)} if self._kubernetes else {})
        except AscendError as refusal:
            draft.findings.append(error("export-refused", str(refusal), ""))

    def _job_server(self, job: Job) -> JobFiles:
        if {TABLE, LAUNCH} & set(self._parts) or (MEMORY in self._parts and job.numa_config):
            planned = plan_table(job, self._servers)
            return JobFiles(job, planned.job_servers, planned.table, planned.findings)
        taken = [resolve_job_server(member, self._servers[member.host], for_table=False) for member in job.members]
        return JobFiles(
            job,
            [job_server for job_server, _found in taken if job_server],
            None,
            [one for _job_server, found in taken for one in found],
        )

    def _bind(self, draft: JobFiles) -> dict[str, Shares]:
        shares: dict[str, Shares] = {}
        for job_server in (job_server for job_server in draft.job_servers if job_server.name in draft.files):
            facts, variables = job_server.facts, self._servers[job_server.name].variables
            if not facts.cpus and not facts.numa_nodes:
                message = "The server's /sys shows no CPUs, so it gets no CPU binding."
                draft.findings.append(
                    warning("cpus-unknown", message, "Mount /sys, or set cpu_binding: false.", host=job_server.name)
                )
                continue
            try:
                options = read_options({f"ascend_{key}": variables.get(f"ascend_{key}") for key in OPTIONS})
                # Servers of one kind have one plan.
                npus = tuple((one.physical_id, one.chip_id, one.bus_id, one.numa_node) for one in facts.devices)
                kind = (options, facts.cpus, facts.numa_nodes, facts.pci_npus, facts.dead_cards, npus)
                if kind not in self._bindings:
                    self._bindings[kind] = bind(facts, options)
                shares[job_server.name] = {npu: self._bindings[kind][npu] for npu in job_server.devices}
            except AscendError as refusal:
                draft.findings.append(error("cpu-binding", str(refusal), "", host=job_server.name))
        return shares


def _draft_memory(draft: JobFiles) -> None:
    try:
        if draft.job.memory_pools is not None:
            group = read_group(draft.job.memory_pools)
            draft.findings.extend(
                check_fit(
                    group,
                    [(job_server.name, one) for job_server in draft.job_servers for one in job_server.devices.values()],
                )
            )
            draft.add("ge_options.json", dict.fromkeys(draft.files, options_file(group)))
        if draft.job.numa_config and draft.table:
            draft.add("numa_config.json", numa_configs(draft.job_servers, draft.table))
    except AscendError as refusal:
        draft.findings.append(error("memory-group", str(refusal), ""))


def check_destinations(job: Job, servers: Mapping[str, Server]) -> Iterator[Finding]:
    paths = {table_path(servers[member.host], job.name): member.host for member in reversed(job.members)}
    for path, host in paths.items():
        problem = path_problem(path) if path.startswith("/") else "it is not absolute"
        if problem:
            message = f"The table cannot be {short_repr(path)}: {problem}."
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
