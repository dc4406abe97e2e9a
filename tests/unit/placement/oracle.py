"""The reference's model of memory and latency, written straight from its words, slowly and with no shared code."""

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
    edges = [(read, name) for name, one in nodes.items() for read in one["inputs"] if read in nodes]
    crossing = {read for read, user in edges if (read in names) != (user in names)}
    moved = sum(nodes[name]["output_bytes"] for name in crossing)
    return sum(seconds_of(nodes[name]) for name in names) + moved / graph["rate"]


def assert_sound(graph, plan):
    """The plan is whole, acyclic and within memory, and its scores are right."""
    nodes = {one["name"]: one for one in graph["nodes"]}
    parts = plan["partitions"]
    own = [set(part["nodes"]) for part in parts]
    computing = sorted(name for name, one in nodes.items() if one["op"] not in SOURCES)
    assert sorted(name for part in parts for name in part["nodes"]) == computing
    read = [{one for name in names for one in nodes[name]["inputs"]} for names in own]
    held = [names | {one for one in reads if nodes[one]["op"] in SOURCES} for names, reads in zip(own, read)]

    @functools.cache
    def path(n, name):
        return seconds_of(nodes[name]) + max((path(n, one) for one in own[n] & {*nodes[name]["inputs"]}), default=0)

    finish = []
    for n, part in enumerate(parts):
        outside = [one for name in own[n] for one in nodes[name]["inputs"] if one not in held[n]]
        memory = sum(nodes[one]["total_bytes"] for one in held[n]) + sum(nodes[one]["output_bytes"] for one in outside)
        assert part["used_mem_bytes"] == memory
        parents = [other for other in range(len(parts)) if other != n and own[other] & read[n]]
        assert all(parent < n for parent in parents)
        arrivals = [
            finish[parent]
            + (parts[parent]["devices"] != part["devices"])
            * sum(nodes[one]["output_bytes"] for one in held[parent] & read[n])
            / graph["rate"]
            for parent in parents
        ]
        finish.append(max(arrivals, default=0) + max(path(n, name) for name in part["nodes"]))
    assert plan["latency_s"] == pytest.approx(max(finish))
    assert plan["slowest_stage_s"] == pytest.approx(max(stage_load(graph, names) for names in own))
    for device in graph["devices"]:
        used = sum(part["used_mem_bytes"] for part in parts if device["logical_id"] in part["devices"])
        assert used <= device["available_mem_bytes"]
