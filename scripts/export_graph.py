#!/usr/bin/env python
"""Exports a torch module as a graph for the filter npuops.ascend.partition_graph. It needs torch, and no Ansible."""

# mypy: disable-error-code="import-not-found"
from __future__ import annotations

import argparse
import json
import runpy
import sys
from pathlib import Path
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode


def export_graph(module: Any, inputs: tuple[Any, ...], memory_rate: float, flops: float) -> list[dict[str, Any]]:
    """Trace the module into nodes. Latencies are estimates: bytes used / `memory_rate`, and operations / `flops`."""
    traced = torch.fx.symbolic_trace(module)
    interpreter = torch.fx.Interpreter(traced, garbage_collect_values=False)
    interpreter.args_iter = iter(inputs)
    nodes = []
    for node in traced.graph.nodes:
        if node.op == "output":
            break
        with torch.no_grad(), FlopCounterMode(display=False) as counter:
            interpreter.env[node] = interpreter.run_node(node)
        layer = traced.get_submodule(node.target) if node.op == "call_module" else None
        output = _bytes(interpreter.env[node])
        weights = 0 if layer is None else _bytes([*layer.parameters(), *layer.buffers()])
        entry = {
            "name": node.name,
            "op": _op(node, layer),
            "inputs": [one.name for one in node.all_input_nodes],
            "output_bytes": output,
            "total_bytes": output + weights,
        }
        if node.op.startswith("call"):
            touched = output + weights + _bytes([interpreter.env[one] for one in node.all_input_nodes])
            entry.update(mem_latency_s=touched / memory_rate, compute_latency_s=counter.get_total_flops() / flops)
        nodes.append(entry)
    return nodes


def _op(node: Any, layer: Any) -> str:
    if isinstance(layer, (torch.nn.Embedding, torch.nn.EmbeddingBag)):
        return "embedding"
    return "call" if node.op.startswith("call") else str(node.op)


def _bytes(value: Any) -> int:
    if isinstance(value, torch.Tensor):
        return int(value.numel() * value.element_size())
    if isinstance(value, dict):
        return _bytes(list(value.values()))
    if isinstance(value, (list, tuple)):
        return sum(map(_bytes, value))
    return 0


def positive(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise ValueError(text)
    return float(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("file", help="a Python file whose build() returns a module and a tuple of example inputs")
    parser.add_argument("--memory-rate", type=positive, default=1.6e12, help="bytes a second in a device's memory")
    parser.add_argument("--flops", type=positive, default=300e12, help="a device's operations a second")
    parser.add_argument("--rate", type=positive, default=25e9, help="bytes a second between devices")
    options = parser.parse_args()
    sys.path.insert(0, str(Path(options.file).resolve().parent))
    # Whatever the model's code prints must stay out of the JSON.
    output = sys.stdout
    sys.stdout = sys.stderr
    try:
        module, inputs = runpy.run_path(options.file)["build"]()
        examples = (inputs,) if isinstance(inputs, torch.Tensor) else tuple(inputs)
        nodes = export_graph(module.eval(), examples, options.memory_rate, options.flops)
    except Exception as failure:
        sys.exit(
            f"{options.file} cannot be exported: {type(failure).__name__}: {failure}\n"
            "Its build() must return (module, inputs), and torch.fx.symbolic_trace must be able to trace the module."
        )
    print(json.dumps({"nodes": nodes, "rate": options.rate}, indent=1), file=output)


if __name__ == "__main__":
    main()
