"""Decides what a server is asked, so that a run pays only for what it uses."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Mapping
from typing import Any

from ...module_utils.errors import AscendError
from ..check.port_rules import PORT_SETTINGS
from ..jobs.settings import evaluated
from ..launch.model import config_path
from ..network.declaration import read_network
from .parts import CPUS, FILE_PARTS, LAUNCH, MEMORY, NETWORK
from .server_settings import tuning_state


def variables_to_evaluate(parts: Collection[str], as_written: Mapping[str, Any]) -> list[str]:
    names = ["ascend_network", "ascend_npu_addresses", "ascend_host_tuning", "ascend_model"]
    return [*names, "ascend_jobs"] if LAUNCH in parts and _a_job_may_set("model", as_written) else names


def survey_options(
    parts: Collection[str], variables: Mapping[str, Any], as_written: Mapping[str, Any], inspect: bool
) -> dict[str, Any]:
    """A faulty variable is passed over here: the planner reports it, once."""
    subsets, settings, tuning = ["network", "super_pod"], [], None
    with contextlib.suppress(AscendError):
        network = read_network(variables)
        if network and NETWORK in parts:
            settings = network.setting_names()
        elif network and network.address_name != "address":
            # An NPU may still have its old IPv4 address, and every part must go by the declared family.
            settings = [network.address_name]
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
        "model_paths": _model_paths(variables) if LAUNCH in parts else [],
        "inspect": inspect,
        "tuning": tuning,
    }


def _model_paths(variables: Mapping[str, Any]) -> list[str]:
    models = []
    with contextlib.suppress(AscendError):
        models.append(evaluated(variables.get("ascend_model"), ""))
        jobs = evaluated(variables.get("ascend_jobs"), "")
        defined = [job for job in (jobs.values() if isinstance(jobs, dict) else ()) if isinstance(job, dict)]
        models += [evaluated(job.get("model"), "") for job in defined]
    return list(dict.fromkeys(filter(None, map(config_path, models))))


def _may_want_vnic(as_written: Mapping[str, Any]) -> bool:
    by_default = as_written.get("ascend_device_addresses", "auto") not in ("auto", "roce")
    return by_default or _a_job_may_set("device_addresses", as_written)


def _a_job_may_set(key: str, as_written: Mapping[str, Any]) -> bool:
    """Looks at the variables as written: templating every job again for each server would cost far more."""
    jobs = as_written.get("ascend_jobs") or {}
    return not isinstance(jobs, Mapping) or any(
        job and (not isinstance(job, Mapping) or key in job) for job in jobs.values()
    )
