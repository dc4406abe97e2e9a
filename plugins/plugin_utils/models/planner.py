"""The questions that can be asked about a model. Each takes its config.json as a mapping, as text or as bytes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ...module_utils.errors import AscendError
from ...module_utils.facts import Facts
from ..options import is_unset, read_integer
from .config import read_shape
from .hardware import Hardware, described_hardware, kinds_of, usual_fabric
from .remedies import explain
from .report import plan_report, refusal_report, size_report
from .search import MAX_SERVERS, ModelPlan, Question, find_plan
from .shape import read_dtype, read_workload


def size_of(config: Any, dtype: Any) -> dict[str, Any]:
    shape = read_shape(config)
    return size_report(shape, read_dtype(shape, dtype))


def plan_for_job(
    config: Any,
    options: Mapping[str, Any],
    servers: int,
    npus_per_server: int,
    generation: str | None,
    memory_mb: int,
    physical_ids: Sequence[Sequence[int]] = (),
) -> ModelPlan:
    """A plan that uses every NPU of exactly this many servers. `physical_ids` has the job's NPUs on each."""
    shape = read_shape(config)
    fabric = usual_fabric(generation, physical_ids or [range(npus_per_server)])
    hardware = Hardware(npus_per_server, memory_mb * 2**20, fabric)
    question = Question(shape, read_workload(shape, options), hardware)
    plan = find_plan(question, [servers])
    if plan is None:
        refusal = explain(question, [servers])
        remedies = ["Any one of these would make it fit:", *refusal.remedies] if refusal.remedies else []
        raise AscendError(" ".join([refusal.reason, *remedies]))
    return plan


def fewest_servers(
    config: Any, options: Mapping[str, Any], cluster: Mapping[str, Any], discovered: Mapping[str, Facts] | None
) -> dict[str, Any]:
    """`cluster` describes the servers, and holds max_servers. A model that does not fit is an answer, and no error."""
    shape = read_shape(config)
    workload = read_workload(shape, options)
    most = MAX_SERVERS if is_unset(cluster["max_servers"]) else read_integer(cluster["max_servers"], "max_servers", 1)
    offers = [
        (Question(shape, workload, hardware), range(1, min(len(hosts) or most, most, MAX_SERVERS) + 1), hosts)
        for hardware, hosts in _kinds(cluster, discovered)
    ]
    plans = [(plan, hosts) for question, counts, hosts in offers if (plan := find_plan(question, counts))]
    if plans:
        plan, hosts = min(plans, key=lambda one: one[0].servers)
        return plan_report(plan, hosts[: plan.servers])
    question, counts, _hosts = offers[0]
    return refusal_report(question, explain(question, counts))


def _kinds(cluster: Mapping[str, Any], discovered: Mapping[str, Facts] | None) -> list[tuple[Hardware, list[str]]]:
    description = [cluster[key] for key in ("npus_per_server", "memory_gib", "generation")]
    if discovered is None:
        return [(described_hardware(*description), [])]
    if not all(map(is_unset, description)):
        raise AscendError(
            "The cluster is both discovered and described. Unset npus_per_server, memory_gib and generation."
        )
    kinds = kinds_of(discovered)
    if not kinds:
        raise AscendError(
            "No server with NPUs was discovered. Describe one instead, by npus_per_server and memory_gib."
        )
    return kinds
