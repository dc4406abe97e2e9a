#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: process_affinity
short_description: Pin running processes to CPUs
version_added: 0.1.0
description:
  - Pins every thread of the given processes, or of the processes that run on the given NPUs now.
  - A process on several NPUs gets the CPUs of all of them.
  - C(npu-smi) may list the pids of another namespace. Such a pid is pinned only if the process that has it here holds
    an NPU open.
  - A process that has exited, or whose cpuset forbids the CPUs, is reported with a warning, and the rest are pinned.
author: The npuops.ascend contributors (!UNKNOWN)
requirements:
  - psutil on the server
extends_documentation_fragment:
  - npuops.ascend.attributes
  - npuops.ascend.server
  - npuops.ascend.server.tools
options:
  pids:
    description: The processes to pin to O(cpus). Give either this or O(devices).
    type: list
    elements: int
  cpus:
    description: CPU numbers, as a range string such as V(0-3,8).
    type: str
  devices:
    description:
      - Pin the processes that run on these NPUs.
      - Each NPU's C(physical_id) and C(cpus), as M(npuops.ascend.cpu_binding) returns them and C(cpu_binding.json)
        holds them.
    type: list
    elements: dict
"""

EXAMPLES = r"""
- name: Plan the CPUs of every NPU
  npuops.ascend.cpu_binding:
  register: binding

- name: Pin what runs on the NPUs
  npuops.ascend.process_affinity:
    devices: "{{ binding.devices }}"

- name: Pin one process
  npuops.ascend.process_affinity:
    pids: [4242]
    cpus: 0-3
"""

RETURN = r"""
processes:
  description: One entry for each process.
  returned: success
  type: list
  elements: dict
  contains:
    pid: {description: The process., type: int}
    status:
      description:
        - V(pinned), or V(restricted) if only some of the CPUs are online and in its cpuset, or V(forbidden) if none is.
        - V(gone) if it has exited, and V(denied) without the right to pin it.
        - V(foreign) if C(npu-smi) lists the pid, but the process that has it here is not seen to hold an NPU open.
      type: str
    wanted: {description: The CPUs that were asked for., type: str}
    before: {description: The distinct CPU sets that its threads had., type: list, elements: str}
    after: {description: The distinct CPU sets that its threads have now., type: list, elements: str}
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule, missing_required_lib

from ..module_utils.affinity import Outcome, is_host_namespace, own_pid, pin
from ..module_utils.discovery import gather
from ..module_utils.errors import AscendError
from ..module_utils.facts import as_plain
from ..module_utils.host import Host
from ..module_utils.lists import format_ids, read_ids
from ..module_utils.tools import tool_arguments

_WARNINGS = {
    "restricted": "got only those of its CPUs that are online and in its cpuset",
    "forbidden": "was not pinned: none of its CPUs is online and in its cpuset",
    "gone": "has exited",
    "foreign": "was not pinned: no process of that number has an NPU open here. Run on the host, with become",
}


def main() -> None:
    arguments = {
        **tool_arguments(),
        "pids": {"type": "list", "elements": "int"},
        "cpus": {"type": "str"},
        "devices": {"type": "list", "elements": "dict"},
    }
    either = [("pids", "devices")]
    module = AnsibleModule(
        arguments,
        mutually_exclusive=either,
        required_one_of=either,
        required_together=[("pids", "cpus")],
        supports_check_mode=True,
    )
    try:
        import psutil
    except ImportError:
        fix = "Offline, install the package python3-psutil from the system's media, or pip install a copied wheel."
        module.fail_json(msg=f"{missing_required_lib('psutil')} {fix}")
    outcomes: list[Outcome] = []
    try:
        if module.params["pids"] is None:
            desired, outcomes = _on_npus(module.params)
        else:
            desired = _given_pids(module.params)
    except AscendError as error:
        module.fail_json(msg=str(error))
    for pid, cpus in desired.items():
        outcomes.append(pin(psutil, pid, cpus, module.check_mode))
    _report(module, outcomes)


def _report(module: AnsibleModule, outcomes: list[Outcome]) -> None:
    before = {}
    after = {}
    for outcome in outcomes:
        if outcome.status in _WARNINGS:
            module.warn(f"Process {outcome.pid} {_WARNINGS[outcome.status]}.")
        if outcome.before != outcome.after:
            before[str(outcome.pid)] = list(outcome.before)
            after[str(outcome.pid)] = list(outcome.after)
    result = {
        "changed": bool(after),
        "processes": as_plain(tuple(outcomes)),
        "diff": {"before": before, "after": after},
    }
    denied = [outcome.pid for outcome in outcomes if outcome.status == "denied"]
    if denied:
        module.fail_json(msg=f"Permission is denied to pin process {format_ids(denied)}. Run with become.", **result)
    module.exit_json(**result)


def _given_pids(options: dict[str, Any]) -> dict[int, set[int]]:
    if not all(0 < pid < 2**31 for pid in options["pids"]):
        raise AscendError("A pid is out of range. Give the numbers of running processes.")
    return {pid: set(_cpus(options["cpus"])) for pid in options["pids"]}


def _on_npus(options: dict[str, Any]) -> tuple[dict[int, set[int]], list[Outcome]]:
    """The desired CPUs of each process on the given NPUs, and the outcomes of those that are in another namespace."""
    facts = gather(Host(options["root"], options["timeout"]), ["processes"])
    devices = {str(device.physical_id): device for device in facts.devices}
    desired: dict[int, set[int]] = {}
    foreign = []
    for entry in options["devices"]:
        device = devices.get(str(entry.get("physical_id")))
        cpus = _cpus(entry.get("cpus"))
        why = facts.why("devices") or facts.why("processes", device.physical_id if device else None)
        if device is None or device.processes is None:
            reason = why.reason if why else "there is no such NPU"
            raise AscendError(f"The processes of NPU {entry.get('physical_id')} cannot be listed: {reason}. Give pids.")
        for process in device.processes:
            pid = own_pid(process, is_host_namespace())
            if pid is None:
                foreign.append(Outcome(process.pid, "foreign", format_ids(cpus)))
            else:
                desired.setdefault(pid, set()).update(cpus)
    return desired, foreign


def _cpus(value: Any) -> tuple[int, ...]:
    cpus = read_ids(value, "cpus")
    if not cpus:
        raise AscendError("cpus is empty. Write CPU numbers such as 0-3,8.")
    return cpus


if __name__ == "__main__":
    main()
