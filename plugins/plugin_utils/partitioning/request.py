"""From a graph's document and the filter's options to the answer. An option overrides the document's own value."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...module_utils.errors import AscendError
from ..jobs.settings import evaluated, is_unset
from . import given
from .aot_based import read_plan
from .devices import discovered_devices, listed_devices
from .graph import Device, Problem
from .graph_reader import read_graph
from .partitioner import MODES, find_plan, score_plan
from .report import report

MAX_MB = 32


def partition(graph: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    document = given.mapping(given.parsed(graph, "The graph", MAX_MB), "The graph")
    passed = {key: value for key, value in options.items() if not is_unset(value)}
    own = given.mapping(document.get("options") or {}, "The graph's options", ("plan", "saturate"))
    mode = _mode(passed.get("mode", document.get("mode", "cost_aware")))
    if "plan" in passed and mode != "aot_based":
        raise AscendError(f"{mode} makes its own plan. To score yours, pass mode='aot_based'.")
    saturate_host = given.switch(passed.get("saturate_host", own.get("saturate", False)), "saturate_host")
    rate = given.number(passed.get("rate", document.get("rate")), "rate, the bytes a second between devices,", 1e-6)
    problem = Problem(read_graph(document.get("nodes")), _devices(document, passed), rate)
    if mode == "aot_based":
        shares = read_plan(problem, given.parsed(passed.get("plan", own.get("plan")), "plan", MAX_MB))
    else:
        shares = find_plan(problem, mode)
    return report(problem, *score_plan(problem, shares, saturate_host))


def _mode(value: Any) -> str:
    if isinstance(value, str) and value == "saturate_host":
        raise AscendError("saturate_host follows any mode, and is not one itself. Pass saturate_host=true.")
    return given.word(value, "mode", MODES)


def _devices(document: Mapping[str, Any], passed: Mapping[str, Any]) -> tuple[Device, ...]:
    if "facts" in passed and "devices" in passed:
        raise AscendError("Both devices and facts are given. Pass one of them.")
    if "facts" in passed:
        return discovered_devices(passed["facts"])
    devices = evaluated(passed.get("devices", document.get("devices", [])), "devices")
    return listed_devices(given.parsed(devices, "devices", 1))
