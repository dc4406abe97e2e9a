"""partition_graph beside torch.fx's partitioner, and on graphs of ten times the size."""

from __future__ import annotations

import json
import multiprocessing
import os
import statistics
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from plugins.filter.placement import partition_graph
from plugins.plugin_utils.partitioning.partitioner import MODES

from .graphs import Document, ask_torch, residual_graph
from .measuring import Result, medians, peak_mb, ratio

_GRAPHS = Path(os.environ.get("NPUOPS_TEST_DATA", Path(__file__).resolve().parents[2] / "shared" / "data")) / "graphs"
# Torch's cost_aware needs many minutes. Stopping it early can only make our ratio look worse.
_TORCH_LIMIT_S = 30


def run() -> Iterator[Result]:
    if _GRAPHS.is_dir() and os.environ.get("NPUOPS_TORCH_PYTHON"):
        yield from _beside_torch()
    else:
        print("SKIPPED the comparison with torch: set NPUOPS_TEST_DATA and NPUOPS_TORCH_PYTHON.", file=sys.stderr)
    for mode in MODES:
        seconds = medians({"small": _step(mode, 1_000), "large": _step(mode, 10_000)}, 3)
        yield ratio(f"{mode}, 10,000 nodes / 1,000", seconds["large"], seconds["small"], 20)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        yield Result("10,000 nodes, peak MB", pool.apply(_peak_mb), 500, "a whole fresh process, through every mode")


def _beside_torch() -> Iterator[Result]:
    graph = json.loads((_GRAPHS / "residual_80.json").read_text())
    pipelines = [json.loads(path.read_text()) for path in sorted(_GRAPHS.glob("pipeline_*.json"))]
    asked = [
        {"graph": graph, "mode": "cost_aware", "limit_s": _TORCH_LIMIT_S},
        *[{"graph": graph, "mode": "kl_based"}] * 3,
    ]
    cost_aware, *kl_based = ask_torch(asked)
    torch = {"cost_aware": cost_aware["seconds"], "kl_based": statistics.median(one["seconds"] for one in kl_based)}
    steps: dict[str, Callable[[], object]] = {mode: partial(partition_graph, graph, mode) for mode in torch}
    ours = medians({**steps, "pipeline": lambda: [partition_graph(one, "pipeline") for one in pipelines]}, 5)
    for mode, seconds in torch.items():
        stopped = ", when torch was stopped" if mode == "cost_aware" and "error" in cost_aware else ""
        detail = f"{ours[mode]:.4f} s against {seconds:.3f} s{stopped}"
        yield Result(f"{mode} on residual_80, % of torch's time", 100 * ours[mode] / seconds, 1, detail)
    yield ratio("pipeline on five graphs / torch's kl_based on residual_80", ours["pipeline"], torch["kl_based"], 1)


def _step(mode: str, size: int) -> Callable[[], Document]:
    """Timed from the document to the answer."""
    graph = residual_graph(size, tables=size // 50 if mode == "sparse_nn" else 0)
    plan = partition_graph(graph, "size_based") if mode == "aot_based" else None
    return partial(partition_graph, graph, mode, plan=plan)


def _peak_mb() -> float:
    for mode in MODES:
        _step(mode, 10_000)()
    return peak_mb()
