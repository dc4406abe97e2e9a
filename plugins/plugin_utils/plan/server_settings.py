"""Plans what belongs to a server and to no job: its tuning, and its lines for a scheduler."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from ...module_utils.errors import AscendError
from ...module_utils.lists import words
from ..cluster import Server
from ..findings import Finding, error, short_repr
from ..launch.exports import slurm_files
from ..options import evaluated, is_unset, read_setting
from .plan import PlannedFile

_EXPORTS = ("slurm", "kubernetes")


def tuning_state(variables: Mapping[str, Any]) -> str | None:
    """None leaves the server alone."""
    value = variables.get("ascend_host_tuning")
    state = False if is_unset(value) else read_setting("host_tuning", value, "ascend_host_tuning")
    return "present" if state is True else state or None


def plan_tuning(servers: Mapping[str, Server], chosen: Collection[str]) -> tuple[dict[str, str], list[Finding]]:
    states, findings = {}, []
    for server in map(servers.__getitem__, chosen):
        try:
            state = tuning_state(server.variables)
        except AscendError as refusal:
            findings.append(error("bad-setting", str(refusal), "", host=server.name))
            continue
        if state and server.in_run and server.facts and server.facts.devices:
            states[server.name] = state
    return states, findings


def desired_exports(servers: Mapping[str, Server]) -> set[str]:
    """What any server's variables ask for."""
    desired: set[str] = set()
    for server in servers.values():
        value = evaluated(server.variables.get("ascend_exports"), "ascend_exports")
        desired.update(map(str.lower, words(value or None)))
    for name in desired.difference(_EXPORTS):
        raise AscendError(f"ascend_exports names {short_repr(name)}. Use: {', '.join(_EXPORTS)}.")
    return desired


def plan_slurm(servers: Mapping[str, Server]) -> tuple[list[PlannedFile], list[Finding]]:
    try:
        return [PlannedFile.of(name, content) for name, content in slurm_files(servers).items()], []
    except AscendError as refusal:
        return [], [error("export-refused", str(refusal), "")]
