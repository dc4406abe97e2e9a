"""What the playbook `accept` can ask of one server. Each step takes plain values and returns a plain answer."""

from __future__ import annotations

import contextlib
import time
from dataclasses import asdict
from typing import Any, Callable, Dict, Mapping, Sequence

from ..all_reduce import require_binary
from ..discovery import gather
from ..errors import AscendError, UnreadableError
from ..health import PORT_COUNTER_QUERIES, read_health, server_serial
from ..host import Host
from ..installation import Installation
from ..mpi import end_marked, find_mpi
from ..network.ping import Ping, ping_all
from ..tools import ReadingTools, Tools
from . import collective, roce_test

Answer = Dict[str, Any]

_COUNTER_QUERIES = (*PORT_COUNTER_QUERIES, "ecc", "hccs", "pcie_counters", "sio")
# npu-smi may still list a process for a moment after it has ended.
_IDLE_PAUSES_S = (0, 1, 4)


def prepare(host: Host, programs: Mapping[str, Any] | None, pings: Sequence[Mapping[str, Any]]) -> Answer:
    """Reads serial numbers, versions and counters. With `programs`, `problem` says why the test cannot run here."""
    facts = gather(host, ["devices", "versions"], None)
    health = read_health(host, ReadingTools(host, Installation(host)), facts, ("board", *_COUNTER_QUERIES))
    answer: Answer = {
        "serial": server_serial(host),
        "npu_serials": {str(npu): one.board.serial if one.board else None for npu, one in health.items()},
        "versions": {"driver": facts.driver_version, "firmware": facts.firmware_version, "cann": facts.cann_version},
        "counters": {str(npu): one.counters for npu, one in health.items()},
        "reached": [ping.address for ping in ping_all(_tools(host), [Ping(**one) for one in pings]) if ping.received],
        "problem": "",
    }
    if programs:
        try:
            require_binary(host, programs["binary"])
            find_mpi(host, programs["mpirun"]).hostfile([(programs["address"], 1)])
        except AscendError as error:
            answer["problem"] = str(error)
    return answer


def start_test(host: Host, mpirun: str | None, delay: float, **test: Any) -> Answer:
    directory = collective.start(host, find_mpi(host, mpirun), delay=delay, **test)
    return {"directory": directory, "begins": time.time() + delay}


def wait_for_test(host: Host, **test: Any) -> Answer:
    return asdict(collective.wait(**test))


def end_test(host: Host, mark: str) -> Answer:
    """Ends what is left of the test here. `busy` are the NPUs on which something else has started meanwhile."""
    stuck = end_marked(mark)
    for pause in _IDLE_PAUSES_S:
        time.sleep(pause)
        devices = gather(host, ["devices", "processes"], None).devices
        busy = [device.physical_id for device in devices if device.processes]
        if not busy:
            break
    return {"stuck": stuck, "busy": busy}


def start_ports(
    host: Host, npus: Sequence[int], listens: bool, is_ipv6: bool, traffic_class: int | None, mark: str
) -> Answer:
    roce_test.reset(_tools(host), npus)
    refusals = roce_test.listen(host, npus, is_ipv6, traffic_class, mark) if listens else {}
    return {"refusals": {str(npu): reason for npu, reason in refusals.items()}}


def send_to_ports(host: Host, targets: Mapping[str, Mapping[str, Any]], traffic_class: int | None) -> Answer:
    """One port after the other, so that they do not compete for a link between switches."""
    tools = _tools(host)
    answer: Answer = {"rates": {}, "errors": {}, "refusals": {}}
    for npu, target in targets.items():
        try:
            answer["rates"][npu] = roce_test.send(tools, int(npu), target["address"], target["npu"], traffic_class)
        except UnreadableError as error:
            has_run = error.hung or isinstance(error, roce_test.PortError)
            answer["errors" if has_run else "refusals"][npu] = error.reason
    return answer


def end_ports(host: Host, npus: Sequence[int], mark: str) -> Answer:
    """`end_test` for the ports. It also reads the switch's port at the other end of each cable."""
    tools = _tools(host)
    end_marked(mark)
    roce_test.reset(tools, npus)
    switch_ports = {}
    for npu in npus:
        with contextlib.suppress(UnreadableError):
            switch_ports[str(npu)] = tools.port_setting(npu, "switch_port")
    return {**end_test(host, mark), "switch_ports": switch_ports}


def read_counters(host: Host) -> Answer:
    facts = gather(host, ["devices"], None)
    health = read_health(host, ReadingTools(host, Installation(host)), facts, _COUNTER_QUERIES)
    return {"counters": {str(npu): one.counters for npu, one in health.items()}}


_STEPS: tuple[Callable[..., Answer], ...] = (
    prepare,
    start_test,
    wait_for_test,
    end_test,
    start_ports,
    send_to_ports,
    end_ports,
    read_counters,
)


def run_step(host: Host, name: str, arguments: Mapping[str, Any]) -> Answer:
    try:
        return {step.__name__: step for step in _STEPS}[name](host, **arguments)
    except OSError as error:
        raise AscendError(f"The test cannot be started: {error}. It needs bash, and free space in /tmp.") from None


def _tools(host: Host) -> Tools:
    return Tools(host, Installation(host))
