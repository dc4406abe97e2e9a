"""partition_graph beside real torch, on seeded random graphs. Run `make test-peers`."""

import statistics

import pytest
from ansible.errors import AnsibleFilterError

from benchmarks.graphs import ask_torch, fits, random_graph
from plugins.filter.placement import partition_graph

MODES = ("size_based", "sparse_nn", "cost_aware", "kl_based")
GRAPHS = [random_graph(seed) for seed in range(5000, 5100)]


@pytest.fixture(scope="module")
def torchs_plans():
    """For each graph, those of torch's plans that fit, by mode."""
    answers = iter(ask_torch([{"graph": graph, "mode": mode} for graph in GRAPHS for mode in MODES]))
    return [{mode: one for mode, one in zip(MODES, answers) if fits(graph, one)} for graph in GRAPHS]


def scores(partitions, latency):
    return [number for one in partitions for number in (one["used_mem_bytes"], *latency(one))]


def test_torch_gives_the_same_scores_to_its_plans_and_to_ours(torchs_plans):
    cases = [(graph, plan) for graph, plans in zip(GRAPHS, torchs_plans) for plan in plans.values()]
    for graph in GRAPHS[:30]:
        for mode in (*MODES, "pipeline"):
            try:
                cases.append((graph, partition_graph(graph, mode, saturate_host=True)))
            except AnsibleFilterError:
                continue
    assert len(cases) > 300
    answers = ask_torch([{"graph": graph, "plan": plan["partitions"]} for graph, plan in cases])
    for (graph, plan), torchs in zip(cases, answers):
        ours = partition_graph(graph, "aot_based", plan=plan)
        assert ours["latency_s"] == pytest.approx(torchs["latency_s"], rel=1e-12)
        assert scores(
            ours["partitions"], lambda one: (one["mem_latency_s"], one["compute_latency_s"], one["latency_s"])
        ) == pytest.approx(scores(torchs["partitions"], lambda one: one["latency"]), rel=1e-12)


def test_cost_aware_beats_the_best_of_torchs_modes(torchs_plans):
    ratios = [
        partition_graph(graph, "cost_aware")["latency_s"] / min(plan["latency_s"] for plan in plans.values())
        for graph, plans in zip(GRAPHS, torchs_plans)
        if plans
    ]
    print(f"{len(ratios)} graphs: mean {statistics.mean(ratios):.3f}, worst {max(ratios):.3f} of torch's latency")
    assert len(ratios) > 80 and max(ratios) <= 1.01 and statistics.mean(ratios) <= 0.95


def reads_its_inputs(graph):
    """Torch counts an input that nothing reads against a whole graph, though against no partition."""
    read = {name for one in graph["nodes"] for name in one["inputs"]}
    return all(one["name"] in read for one in graph["nodes"] if one["op"] == "placeholder")


def test_size_based_and_saturate_host_place_as_torch_does():
    spare = [{"name": f"s{n}", "available_mem_bytes": 130 * n, "logical_id": 10 + n} for n in range(9, 0, -1)]
    graphs = [{**one, "devices": [*one["devices"], *spare]} for one in GRAPHS if reads_its_inputs(one)]
    answers = ask_torch([{"graph": graph, "mode": "size_based", "saturate": True} for graph in graphs])
    compared = [(graph, answer) for graph, answer in zip(graphs, answers) if fits(graph, answer)]
    assert len(compared) > 60
    for graph, torchs in compared:
        ours = partition_graph(graph, "size_based", saturate_host=True)
        assert [(set(one["nodes"]), one["devices"]) for one in ours["partitions"]] == [
            (set(one["nodes"]), one["devices"]) for one in torchs["partitions"]
        ]
