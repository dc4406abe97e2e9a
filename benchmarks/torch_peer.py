"""Runs torch.fx's own partitioner on graphs in our format. Start it with a Python that has torch.

It reads a list of {graph, mode} or {graph, plan} from standard input, and prints a list of results.
A request with `limit_s` is stopped after that time.
"""

# mypy: disable-error-code="import-not-found"
from __future__ import annotations

import json
import operator
import signal
import sys
import time
from typing import Any
from unittest import mock

import torch
from torch.fx.experimental import accelerator_partitioner, partitioner_utils
from torch.fx.passes.graph_manipulation import size_bytes

_SOURCES = ("placeholder", "get_attr")


def answer(request: dict[str, Any]) -> dict[str, Any]:
    graph, given = request["graph"], request.get("plan", [])
    module, nodes = _module(graph)
    latencies = {
        nodes[one["name"]]: partitioner_utils.NodeLatency(one.get("mem_latency_s", 0), one.get("compute_latency_s", 0))
        for one in graph["nodes"]
    }
    config = partitioner_utils.PartitionerConfig(
        devices=[partitioner_utils.Device(**device) for device in graph["devices"]],
        mode=partitioner_utils.PartitionMode[request.get("mode", "aot_based")],
        transfer_rate_bytes_per_sec=graph["rate"],
        node_to_latency_mapping=latencies,
        node_to_partition_mapping={nodes[name]: n for n, one in enumerate(given) for name in one["nodes"]},
        partition_to_logical_device_mapping={n: list(one["devices"]) for n, one in enumerate(given)},
        saturate_host=request.get("saturate", False),
    )
    partitioner = accelerator_partitioner.Partitioner()
    # The sizes come from the file, and no module is emitted: only the search is timed.
    skipped = mock.patch.multiple(partitioner, do_partition=mock.DEFAULT, dump_dag=mock.DEFAULT)
    with skipped, mock.patch.object(accelerator_partitioner, "get_size_of_all_nodes"), mock.patch("builtins.print"):
        start = time.perf_counter()
        try:
            signal.signal(signal.SIGALRM, _stop)
            signal.alarm(request.get("limit_s", 0))
            partitioner.partition_graph(module, module, config)
        except TimeoutError:
            return {"error": "stopped", "seconds": time.perf_counter() - start}
        except (RuntimeError, IndexError, TypeError) as refusal:
            return {"error": str(refusal)}
        finally:
            signal.alarm(0)
        seconds = time.perf_counter() - start
    return {"seconds": seconds, **_scores(partitioner.partitions, latencies, graph["rate"])}


def _stop(_signal: int, _frame: object) -> None:
    raise TimeoutError


def _module(graph: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    root, traced = torch.nn.Module(), torch.fx.Graph()
    nodes: dict[str, Any] = {}
    for n, one in enumerate(graph["nodes"]):
        inputs = tuple(nodes[name] for name in one["inputs"])
        if one["op"] == "placeholder":
            node = traced.placeholder(f"input{n}")
        elif one["op"] == "get_attr":
            root.register_buffer(f"constant{n}", torch.zeros(1))
            node = traced.get_attr(f"constant{n}")
        elif one["op"] == "embedding":
            root.add_module(f"table{n}", torch.nn.Embedding(1, 1))
            node = traced.call_module(f"table{n}", inputs)
        else:
            node = traced.call_function(operator.call, inputs)
        node.size_bytes = size_bytes(one["output_bytes"], one["total_bytes"])
        node.meta["name"] = one["name"]
        nodes[one["name"]] = node
    traced.output(tuple(node for node in nodes.values() if not node.users))
    return torch.fx.GraphModule(root, traced), nodes


def _scores(partitions: list[Any], latencies: dict[Any, Any], rate: float) -> dict[str, Any]:
    partitions = [one for one in partitions if one.nodes]
    accelerator_partitioner.set_parents_and_children(partitions)
    if any(map(accelerator_partitioner.check_dependency, partitions)):
        return {"error": "the plan has a cycle"}
    times = partitioner_utils.get_partition_to_latency_mapping(partitions, latencies)
    return {
        "latency_s": partitioner_utils.get_latency_of_partitioned_graph(partitions, times, rate),
        "partitions": [
            {
                "nodes": [node.meta["name"] for node in one.nodes if node.op not in _SOURCES],
                "devices": one.logical_device_ids,
                "used_mem_bytes": one.used_mem_bytes,
                "latency": list(times[one]),
            }
            for one in partitions
        ],
    }


if __name__ == "__main__":
    json.dump([answer(request) for request in json.load(sys.stdin)], sys.stdout)
