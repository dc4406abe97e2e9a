"""Decides what a server is asked, so that a run pays only for what it uses."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from ...module_utils.errors import AscendError
from ..launch.model import config_path
from ..network.declaration import read_network
from ..options import evaluated
from .plan import CPUS, FILE_PARTS, LAUNCH, MEMORY, NETWORK
from .server_settings import tuning_state

_JOB_KEYS = ("model", "owner", "group")


def variables_to_evaluate(as_written: Mapping[str, Any]) -> list[str]:
    names = [f"ascend_{key}" for key in ("network", "npu_addresses", "host_tuning", *_JOB_KEYS)]
    return [*names, "ascend_jobs"] if any(_a_job_may_set(key, as_written) for key in _JOB_KEYS) else names


def discovery_request(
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
    desired = {
        "processes": inspect or settings or "hccl_test" in parts,
        "numa": {CPUS, LAUNCH, MEMORY} & set(parts),
        "vnic": inspect or (set(FILE_PARTS) & set(parts) and _may_want_vnic(as_written)),
        "versions": inspect,
    }
    return {
        "subsets": subsets + [name for name, needed in desired.items() if needed],
        "port_settings": list(dict.fromkeys([*settings, *(PORT_SETTINGS if inspect else ())])),
        "model_paths": _texts(map(config_path, _in_any_job("model", variables))) if LAUNCH in parts else [],
        "accounts": {key: _texts(_in_any_job(key, variables)) for key in ("owner", "group")},
        "inspect": inspect,
        "tuning": tuning,
    }


def _in_any_job(key: str, variables: Mapping[str, Any]) -> list[Any]:
    values = []
    with contextlib.suppress(AscendError):
        values.append(evaluated(variables.get(f"ascend_{key}"), ""))
        jobs = evaluated(variables.get("ascend_jobs"), "")
        defined = [job for job in (jobs.values() if isinstance(jobs, dict) else ()) if isinstance(job, dict)]
        values += [evaluated(job.get(key), "") for job in defined]
    return values


def _texts(values: Iterable[Any]) -> list[str]:
    return list(dict.fromkeys(value.strip() for value in values if isinstance(value, str) and value.strip()))


def _may_want_vnic(as_written: Mapping[str, Any]) -> bool:
    by_default = as_written.get("ascend_device_addresses", "auto") not in ("auto", "roce")
    return by_default or _a_job_may_set("device_addresses", as_written)


def _a_job_may_set(key: str, as_written: Mapping[str, Any]) -> bool:
    """Looks at the variables as written: templating every job again for each server would cost far more."""
    jobs = as_written.get("ascend_jobs") or {}
    return not isinstance(jobs, Mapping) or any(
        job and (not isinstance(job, Mapping) or key in job) for job in jobs.values()
    )


PORT_SETTINGS = tuple("address gateway netdetect link speed mtu net_health optics switch_port tls".split())
