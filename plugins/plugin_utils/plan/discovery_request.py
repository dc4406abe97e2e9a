"""Decides what discovery reads on a server, so that a run pays only for what it uses.

An invalid variable is ignored here. The planner reports it, once.
"""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from ...module_utils.errors import AscendError
from ..jobs.job import DEFAULT_JOB
from ..jobs.layout_keys import SERVING_FRAMEWORKS
from ..launch.model_files import command_directory, config_path
from ..network.declaration import read_network
from ..options import evaluated, is_unset, read_setting
from .plan import CPUS, FILE_PARTS, LAUNCH, MEMORY, NETWORK
from .server_settings import tuning_state

# What `check` reads from every port.
PORT_SETTINGS = tuple("address gateway netdetect link speed mtu net_health optics switch_port tls".split())
# The keys that say where a serving job's model lies, with their defaults.
_SERVING_KEYS = {"framework": "torch", "command": (), "image": None, "volumes": ()}


def discovery_request(parts: Collection[str], variables: Mapping[str, Any], inspect: bool) -> dict[str, Any]:
    """The options for discovery on one server. `inspect` adds what only `check` needs."""
    port_settings = _declared_port_settings(parts, variables)
    if inspect:
        port_settings.extend(PORT_SETTINGS)

    subsets = ["network", "super_pod", "processes"]
    if CPUS in parts or LAUNCH in parts or MEMORY in parts:
        subsets.append("numa")
    if inspect or (not set(parts).isdisjoint(FILE_PARTS) and _may_use_vnic(variables)):
        subsets.append("vnic")
    if inspect:
        subsets += ["versions", "links"]

    model_paths = []
    if LAUNCH in parts:
        configs = map(config_path, _values_in_any_job("model", variables))
        model_paths = _unique_texts([*configs, *(_served_directories(variables) if _may_serve(variables) else ())])
    tuning = None
    with contextlib.suppress(AscendError):
        tuning = tuning_state(variables)
    return {
        "subsets": subsets,
        "port_settings": list(dict.fromkeys(port_settings)),
        "model_paths": model_paths,
        "accounts": {key: _unique_texts(_values_in_any_job(key, variables)) for key in ("owner", "group")},
        "inspect": inspect,
        "listening": "start" in parts,
        "tuning": tuning,
    }


def _declared_port_settings(parts: Collection[str], variables: Mapping[str, Any]) -> list[str]:
    with contextlib.suppress(AscendError):
        network = read_network(variables)
        if network and NETWORK in parts:
            return network.setting_names()
        if network and network.address_name != "address":
            # An NPU may still have its old IPv4 address, and every part must use the declared family.
            return [network.address_name]
    return []


def _values_in_any_job(key: str, variables: Mapping[str, Any]) -> list[Any]:
    """The key's default, and its value in each job."""
    values = []
    with contextlib.suppress(AscendError):
        values.append(evaluated(variables.get(f"ascend_{key}"), ""))
        jobs = evaluated(variables.get("ascend_jobs"), "")
        if isinstance(jobs, dict):
            values += [evaluated(job.get(key), "") for job in jobs.values() if isinstance(job, dict)]
    return values


def _served_directories(variables: Mapping[str, Any]) -> list[str | None]:
    """For each job, where the model lies that its command names."""
    jobs = None
    with contextlib.suppress(AscendError):
        jobs = evaluated(variables.get("ascend_jobs"), "")
    if not jobs or not isinstance(jobs, dict):
        jobs = {DEFAULT_JOB: {}}
    directories = []
    for job in jobs.values():
        with contextlib.suppress(AscendError):
            directories.append(command_directory(**_serving_settings(evaluated(job, ""), variables)))
    return directories


def _serving_settings(job: Any, variables: Mapping[str, Any]) -> dict[str, Any]:
    settings: dict[str, Any] = dict(_SERVING_KEYS)
    for key in settings:
        value = job.get(key) if isinstance(job, dict) else None
        if is_unset(value):
            value = variables.get(f"ascend_{key}")
        if not is_unset(value):
            settings[key] = read_setting(key, value, key)
    return settings


def _unique_texts(values: Iterable[Any]) -> list[str]:
    texts = [value.strip() for value in values if isinstance(value, str)]
    return list(dict.fromkeys(filter(None, texts)))


def _may_use_vnic(variables: Mapping[str, Any]) -> bool:
    return any(value not in (None, "auto", "roce") for value in _values_in_any_job("device_addresses", variables))


def _may_serve(variables: Mapping[str, Any]) -> bool:
    """A quick test, since reading every job's command for each server would cost far more."""
    frameworks = str(_values_in_any_job("framework", variables)).lower()
    return any(name in frameworks for name in SERVING_FRAMEWORKS)
