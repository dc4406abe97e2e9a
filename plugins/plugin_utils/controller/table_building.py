"""Builds one table from the servers' stored facts, for the module rank_table."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ...module_utils.errors import AscendError
from ..findings import Finding, RefusedError, listed, warning
from ..jobs.reader import JobReader
from ..jobs.settings import host_terms, read_setting
from ..plan.tables import plan_table
from .action import Action
from .cluster import read_servers
from .host_patterns import HostPatterns
from .host_variables import HostVariables


def build_table(
    action: Action, definition: dict[str, Any], generation: str | None, task_vars: dict[str, Any]
) -> tuple[dict[str, Any], list[Finding]]:
    patterns = HostPatterns(task_vars["groups"], action._loader)
    terms = host_terms(read_setting("hosts", definition["hosts"], "hosts"))
    # The implicit localhost is in no group.
    names = terms if terms == [task_vars["inventory_hostname"]] else patterns.select(terms)
    servers = read_servers(names, HostVariables(action._task, action._templar), task_vars, surveyed=False)
    variables = {name: server.variables for name, server in servers.items()}
    reader = JobReader("", variables, lambda wanted: names if wanted == terms else patterns.select(wanted))
    job = reader.read(definition, names)
    if job is None:
        raise RefusedError("The table cannot be built.", [replace(one, job=None) for one in reader.findings])
    planned = plan_table(job, servers)
    if planned.table is None:
        raise RefusedError("The table cannot be built.", planned.findings)
    if generation not in (None, planned.seats[0].generation):
        raise AscendError(f"The servers are {planned.seats[0].generation}, not {generation}. Correct generation.")
    outside = [name for name, server in servers.items() if not server.in_run]
    message = f"These servers are not in the play, so their facts may be old: {listed(outside)}."
    return planned.table, planned.findings + (
        [warning("cached-facts", message, "Gather them again.")] if outside else []
    )
