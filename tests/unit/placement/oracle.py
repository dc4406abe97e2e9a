"""Small graphs, and a slow second implementation of torch's memory and latency model to check plans with."""

import functools
import json

import pytest

from tests.support.data import data_path

SOURCES = ("placeholder", "get_attr")


def shared_graph(name):
    return json.loads(data_path(f"graphs/{name}.json").read_text())


def node(name, inputs=(), output=16, weights=0, seconds=1, op="call"):
    sizes = {"output_bytes": output, "total_bytes": output + weights}
    return {"name": name, "op": op, "inputs": list(inputs), **sizes, "compute_latency_s": seconds}


def graph_of(nodes, memories, rate=2):
    devices = [{"name": f"d{n}", "available_mem_bytes": size, "logical_id": n} for n, size in enumerate(memories)]
    return {"nodes": nodes, "devices": devices, "rate": rate}


def chain(length, memories, **options):
    return graph_of([node(f"n{n}", [f"n{n - 1}"] if n else [], **options) for n in range(length)], memories)


def seconds_of(one):
    return max(one.get("mem_latency_s", 0), one.get("compute_latency_s", 0))


def stage_load(graph, names):
    nodes = {one["name"]: one for one in graph["nodes"] if one["op"] not in SOURCES}
    crossing = set()
    for user, one in nodes.items():
        for read in one["inputs"]:
            if read in nodes and (read in names) != (user in names):
                crossing.add(read)
    moved = sum(nodes[name]["output_bytes"] for name in crossing)
    return sum(seconds_of(nodes[name]) for name in names) + moved / graph["rate"]


def assert_sound(graph, plan):
    """The plan is whole, acyclic and within memory, and its scores are right."""
    nodes = {one["name"]: one for one in graph["nodes"]}
    sources = {name for name, one in nodes.items() if one["op"] in SOURCES}
    parts = plan["partitions"]
    placed = []
    inputs = []
    for part in parts:
        placed += part["nodes"]
        inputs.append([])
        for name in part["nodes"]:
            inputs[-1] += nodes[name]["inputs"]
    assert sorted(placed) == sorted(set(nodes) - sources)
    own = [set(part["nodes"]) for part in parts]
    loaded = [names | sources.intersection(read) for names, read in zip(own, inputs)]

    @functools.cache
    def path(n, name):
        return seconds_of(nodes[name]) + max((path(n, one) for one in own[n] & {*nodes[name]["inputs"]}), default=0)

    finish = []
    for n, part in enumerate(parts):
        received = sum(nodes[name]["output_bytes"] for name in inputs[n] if name not in loaded[n])
        assert part["used_mem_bytes"] == received + sum(nodes[name]["total_bytes"] for name in loaded[n])
        start = 0
        for parent in range(len(parts)):
            if parent == n or own[parent].isdisjoint(inputs[n]):
                continue
            assert parent < n
            sent = 0
            if parts[parent]["devices"] != part["devices"]:
                sent = sum(nodes[name]["output_bytes"] for name in loaded[parent].intersection(inputs[n]))
            start = max(start, finish[parent] + sent / graph["rate"])
        finish.append(start + max(path(n, name) for name in part["nodes"]))
    assert plan["latency_s"] == pytest.approx(max(finish))
    assert plan["slowest_stage_s"] == pytest.approx(max(stage_load(graph, names) for names in own))
    for device in graph["devices"]:
        used = sum(part["used_mem_bytes"] for part in parts if device["logical_id"] in part["devices"])
        assert used <= device["available_mem_bytes"]
