"""Seeded graphs for the partitioner's benchmark and tests, and the way to hand them to real torch."""

from __future__ import annotations

import json
import os
import subprocess
from collections import Counter
from pathlib import Path
from random import Random
from typing import Any

Document = dict[str, Any]


def random_graph(seed: int) -> Document:
    """8 to 24 nodes, few enough for torch, on 2 to 5 devices that together hold 1.2 to 2.2 times the graph."""
    random = Random(seed)
    nodes = [_node(f"x{n}", "placeholder", [], random.randint(1, 64), 0) for n in range(random.randint(1, 2))]
    reach, embeddings = random.choice((2, 4, 8, 24)), random.choice((0, 0, 0.25))
    flowing = [node["name"] for node in nodes]
    for n in range(random.randint(8, 24)):
        inputs = random.sample(flowing[-reach:], min(random.choice((1, 1, 2, 2, 3)), len(flowing[-reach:])))
        if random.random() < 0.15:
            nodes.append(_node(f"k{n}", "get_attr", [], random.randint(1, 64), 0))
            inputs.append(f"k{n}")
        op = "embedding" if random.random() < embeddings else "call"
        weights = random.randint(0, 400) if op == "embedding" or random.random() < 0.6 else 0
        times = random.uniform(0, 20), random.uniform(0, 40)
        nodes.append(_node(f"n{n}", op, inputs, random.randint(1, 64), weights, *times))
        flowing.append(f"n{n}")
    count, spread = random.randint(2, 5), random.choice((0, 0, 0.3))
    share = min(random.uniform(1.2, 2.2) / count, 0.9)
    shares = [share * random.uniform(1 - spread, 1 + spread) for _device in range(count)]
    return _document(nodes, shares, random.choice((0.5, 2, 8)))


def residual_graph(size: int, tables: int = 0) -> Document:
    """Residual blocks on 4 devices that each hold a third. `tables` adds embeddings that outweigh the blocks."""
    random = Random(size)
    nodes = [_node("ids", "placeholder", [], 2**14, 0)]
    nodes += [_node(f"table{n}", "embedding", ["ids"], 2**20, 2**36, 2e-4) for n in range(tables)]
    nodes.append(_node("sum", "call", [node["name"] for node in nodes], 2**24, 0, 3e-5))
    while len(nodes) <= size:
        n, stream = len(nodes), nodes[-1]["name"]
        nodes += [
            _node(f"norm{n}", "call", [stream], 2**24, 2**13, 2e-5),
            _node(
                f"mix{n}", "call", [f"norm{n}"], 2**24, random.randint(2**27, 2**28), 2e-4, random.uniform(1e-3, 2e-3)
            ),
            _node(f"add{n}", "call", [stream, f"mix{n}"], 2**24, 0, 3e-5),
        ]
    return _document(nodes[: size + 1], [0.33] * 4, 25e9)


def ask_torch(requests: list[Document]) -> list[Document]:
    """See torch_peer.py."""
    command = [os.path.abspath(os.environ["NPUOPS_TORCH_PYTHON"]), str(Path(__file__).with_name("torch_peer.py"))]
    done = subprocess.run(command, input=json.dumps(requests), stdout=subprocess.PIPE, text=True, check=True)
    answers: list[Document] = json.loads(done.stdout)
    return answers


def fits(graph: Document, answer: Document) -> bool:
    """Whether torch placed every node once, and no device's partitions add up to more than its memory."""
    if "error" in answer or not all(one["devices"] for one in answer["partitions"]):
        return False
    placed = sorted(name for one in answer["partitions"] for name in one["nodes"])
    used: Counter[int] = Counter()
    for one in answer["partitions"]:
        used.update(dict.fromkeys(one["devices"], one["used_mem_bytes"]))
    complete = placed == sorted(node["name"] for node in graph["nodes"] if node["op"] in ("call", "embedding"))
    return complete and all(used[one["logical_id"]] <= one["available_mem_bytes"] for one in graph["devices"])


def _node(
    name: str, op: str, inputs: list[str], output: int, weights: int, memory_s: float = 0, compute_s: float = 0
) -> Document:
    sizes = {"output_bytes": output, "total_bytes": output + weights}
    return {
        "name": name,
        "op": op,
        "inputs": inputs,
        **sizes,
        "mem_latency_s": memory_s,
        "compute_latency_s": compute_s,
    }


def _document(nodes: list[Document], shares: list[float], rate: float) -> Document:
    total = sum(node["total_bytes"] for node in nodes)
    devices = [
        {"name": f"npu{n}", "available_mem_bytes": int(total * share), "logical_id": n}
        for n, share in enumerate(shares)
    ]
    return {"nodes": nodes, "devices": devices, "rate": rate}
