"""Decides what a server is asked, so that a run pays only for what it uses."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Mapping
from typing import Any

from ...module_utils.errors import AscendError
from ..check.port_rules import PORT_SETTINGS
from ..network.declaration import read_network
from .parts import CPUS, FILE_PARTS, LAUNCH, MEMORY, NETWORK
from .server_settings import tuning_state

VARIABLES = ("ascend_network", "ascend_npu_addresses", "ascend_host_tuning")


def survey_options(
    parts: Collection[str], variables: Mapping[str, Any], as_written: Mapping[str, Any], inspect: bool
) -> dict[str, Any]:
    """`variables` holds VARIABLES, evaluated. A faulty one is passed over here: the planner reports it, once."""
    subsets, settings, tuning = ["network", "super_pod"], [], None
    with contextlib.suppress(AscendError):
        network = read_network(variables) if NETWORK in parts else None
        settings = network.setting_names() if network else []
    with contextlib.suppress(AscendError):
        tuning = tuning_state(variables)
    wanted = {
        "processes": inspect or settings or "hccl_test" in parts,
        "numa": {CPUS, LAUNCH, MEMORY} & set(parts),
        "vnic": inspect or (set(FILE_PARTS) & set(parts) and _may_want_vnic(as_written)),
        "versions": inspect,
    }
    return {
        "subsets": subsets + [name for name, needed in wanted.items() if needed],
        "port_settings": list(dict.fromkeys([*settings, *(PORT_SETTINGS if inspect else ())])),
        "inspect": inspect,
        "tuning": tuning,
    }


def _may_want_vnic(task_vars: Mapping[str, Any]) -> bool:
    """Looks at the variables as written: templating every job again for each server would cost far more."""
    jobs = task_vars.get("ascend_jobs") or {}
    if task_vars.get("ascend_device_addresses", "auto") not in ("auto", "roce") or not isinstance(jobs, Mapping):
        return True
    return any(job and (not isinstance(job, Mapping) or "device_addresses" in job) for job in jobs.values())
