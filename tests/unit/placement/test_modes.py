"""Each mode's plans, against torch's recorded results, exact optima and the reference's model."""

import itertools

import pytest
from ansible.errors import AnsibleFilterError
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from benchmarks.graphs import random_graph, residual_graph
from plugins.filter.placement import partition_graph
from plugins.plugin_utils.partitioning import cost_aware
from tests.unit.placement.oracle import assert_sound, chain, graph_of, node, shared_graph, stage_load

SEARCHES = ("size_based", "sparse_nn", "cost_aware", "kl_based", "pipeline")
RECORDED = ("aot", "cost_aware", "device_mapping", "latency", "saturate", "size_based")
SEEDS = st.integers(0, 10**6)


@pytest.fixture
def short_search(monkeypatch):
    """For what must be true however long cost_aware searches."""
    monkeypatch.setattr(cost_aware, "_WORK", 5_000)


def as_torch_records(plan):
    keys = ("mem_latency_s", "compute_latency_s", "latency_s")
    return [
        {**{key: one[key] for key in ("nodes", "devices", "used_mem_bytes")}, "latency": [one[key] for key in keys]}
        for one in plan["partitions"]
    ]


def plan_or_none(graph, mode, **options):
    try:
        return partition_graph(graph, mode, **options)
    except AnsibleFilterError as refusal:
        assert "bytes" in str(refusal) or "memory" in str(refusal) or "embedding" in str(refusal)
        return None


@pytest.mark.parametrize("name", RECORDED)
def test_torchs_plans_get_torchs_scores(name):
    graph = shared_graph(f"torch_{name}")
    recorded = graph["torch_2_13_result"]
    plan = partition_graph(graph, "aot_based", plan=recorded, saturate_host=False)
    assert (as_torch_records(plan), plan["latency_s"]) == (recorded["partitions"], recorded["latency_s"])


@pytest.mark.parametrize("name", RECORDED)
def test_a_graphs_own_mode_and_options_give_torchs_result(name):
    graph = shared_graph(f"torch_{name}")
    plan = partition_graph(graph)
    assert plan["latency_s"] == graph["torch_2_13_result"]["latency_s"]
    if name != "cost_aware":
        assert as_torch_records(plan) == graph["torch_2_13_result"]["partitions"]


@pytest.mark.parametrize(
    ("size", "size_based_ms", "torchs_kl_ms", "best_known_ms"),
    [
        (10, 8.24, 7.57, 6.90),
        (20, 14.60, 12.59, 12.59),
        (40, 23.25, 21.24, 21.24),
        (80, 43.28, 42.61, 41.27),
        (160, 80.61, 80.61, 78.60),
    ],
)
def test_residual_graphs_reach_the_reference_latencies(size, size_based_ms, torchs_kl_ms, best_known_ms):
    graph = shared_graph(f"residual_{size}")
    plans = [partition_graph(graph, mode) for mode in ("size_based", "kl_based", "cost_aware")]
    for plan in plans:
        assert_sound(graph, plan)
    filled, refined, searched = (round(1000 * plan["latency_s"], 2) for plan in plans)
    assert filled == size_based_ms and refined <= torchs_kl_ms and searched <= best_known_ms
    assert len(plans[2]["partitions"]) == 4


@pytest.mark.parametrize(
    "name", ["bert24_layers", "bert3_operators", "gnmt_layers", "resnet50_layers", "resnet50_operators"]
)
def test_a_pipeline_is_within_two_percent_of_the_exact_optimum(name):
    graph = shared_graph(f"pipeline_{name}")
    plan = partition_graph(graph, "pipeline")
    assert_sound(graph, plan)
    assert 0.9999 <= plan["slowest_stage_s"] / graph["optimal_slowest_stage_s"] <= 1.02
    assert len({part["devices"][0] for part in plan["partitions"]}) == len(plan["partitions"])


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 30)), min_size=1, max_size=8), st.integers(1, 4))
def test_a_chains_pipeline_is_the_best_of_all_cuts(links, devices):
    nodes = [node(f"n{n}", [f"n{n - 1}"] if n else [], size, seconds=time) for n, (size, time) in enumerate(links)]
    graph, names = graph_of(nodes, [10**6] * devices), [one["name"] for one in nodes]
    slowest_stages = []
    for count in range(devices):
        for cut in itertools.combinations(range(1, len(names)), count):
            slowest_stages.append(max(stage_load(graph, names[a:b]) for a, b in zip((0, *cut), (*cut, None))))
    best = min(slowest_stages)
    assert partition_graph(graph, "pipeline")["slowest_stage_s"] == pytest.approx(best)


def test_a_pipeline_keeps_each_branch_together():
    """In the file's order the branches alternate, and any cut between them would move 100 bytes."""
    nodes = [node("a0", output=100), node("b0", output=100), node("a1", ["a0"], 0), node("b1", ["b0"], 0)]
    plan = partition_graph(graph_of(nodes, [999, 999]), "pipeline")
    assert sorted(part["nodes"] for part in plan["partitions"]) == [["a0", "a1"], ["b0", "b1"]]
    assert plan["slowest_stage_s"] == 2


@pytest.mark.parametrize(("mode", "cut_bytes"), [("size_based", 40), ("kl_based", 2), ("cost_aware", 2)])
def test_the_searches_move_the_cut_to_the_smallest_tensor(mode, cut_bytes):
    """Each node takes 100 bytes and 1 second. A device holds three, so the cut comes after b or after c."""
    nodes = [node("a", [], 40, 60), node("b", ["a"], 2, 98), node("c", ["b"], 40, 60)]
    nodes += [node("d", ["c"], 40, 60), node("e", ["d"], 40, 60)]
    assert partition_graph(graph_of(nodes, [350, 350], rate=2), mode)["latency_s"] == 5 + cut_bytes / 2


def test_a_graphs_own_mode_and_options_apply_unless_the_filter_has_others():
    plan = {"partitions": [{"nodes": ["n0"], "devices": [1]}, {"nodes": ["n1", "n2"], "devices": [0]}]}
    graph = {**chain(3, [50] * 5), "mode": "aot_based", "options": {"plan": plan, "saturate": True}}

    def devices(**options):
        return [part["devices"] for part in partition_graph(graph, **options)["partitions"]]

    assert devices() == [[1, 3], [0, 2]]
    assert devices(saturate_host=False) == [[1], [0]]
    assert devices(mode="size_based") == [[0, 1, 2, 3, 4]]


def test_a_coarsened_pipeline_is_still_even():
    plan = partition_graph(chain(3001, [10**9] * 7, output=0), "pipeline")
    assert plan["slowest_stage_s"] == pytest.approx(3001 / 7, rel=0.005)


@pytest.mark.parametrize("mode", SEARCHES)
@pytest.mark.usefixtures("short_search")
def test_every_plan_is_acyclic_fits_and_is_scored_correctly(mode):
    @settings(max_examples=10 if mode == "cost_aware" else 100)
    @given(SEEDS, st.booleans())
    def check(seed, saturate):
        graph = random_graph(seed)
        plan = plan_or_none(graph, mode, saturate_host=saturate)
        if plan:
            assert_sound(graph, plan)
            again = partition_graph(graph, "aot_based", plan=plan)
            assert again == plan

    check()


@pytest.mark.usefixtures("short_search")
@settings(max_examples=6)
@given(SEEDS)
def test_the_searches_never_lose_to_size_based(seed):
    graph = random_graph(seed)
    filled = plan_or_none(graph, "size_based")
    assume(filled)
    for mode in ("kl_based", "cost_aware"):
        assert partition_graph(graph, mode)["latency_s"] <= filled["latency_s"] + 1e-9


@pytest.mark.usefixtures("short_search")
def test_the_same_graph_gives_the_same_plan():
    assert partition_graph(random_graph(3)) == partition_graph(random_graph(3))


@pytest.mark.parametrize("mode", ["size_based", "sparse_nn", "cost_aware", "kl_based"])
def test_a_graph_that_fits_one_device_goes_whole_onto_the_largest(mode):
    (only,) = partition_graph(chain(3, [125, 150, 125]), mode)["partitions"]
    assert (only["nodes"], only["devices"]) == (["n0", "n1", "n2"], [1])


@pytest.mark.parametrize("mode", SEARCHES)
@pytest.mark.usefixtures("short_search")
def test_a_long_graph_needs_no_recursion(mode):
    graph = residual_graph(1500, tables=30 if mode == "sparse_nn" else 0)
    plan = partition_graph(graph, mode)
    assert sum(len(part["nodes"]) for part in plan["partitions"]) == 1500


def test_a_leftover_may_fit_exactly():
    nodes = [node("a", weights=34), node("b", ["a"], weights=68), node("c", ["b"])]
    plan = partition_graph(graph_of(nodes, [82, 100]), "size_based")
    assert [(one["devices"], one["used_mem_bytes"]) for one in plan["partitions"]] == [([0], 50), ([1], 100), ([0], 32)]


def test_sparse_nn_copies_the_dense_part_beside_each_table():
    tables = [node(f"t{n}", ["ids"], weights=400, op="embedding") for n in range(4)]
    nodes = [node("x", op="placeholder"), node("ids", ["x"]), *tables, node("top", [one["name"] for one in tables])]
    graph = graph_of(nodes, [1000] * 3)
    plan = partition_graph(graph, "sparse_nn")
    assert_sound(graph, plan)
    assert [(part["nodes"], part["devices"]) for part in plan["partitions"]] == [
        (["ids"], [0, 1]),
        (["t0", "t1"], [0]),
        (["t2", "t3"], [1]),
        (["top"], [0, 1]),
    ]


def test_transfers_and_the_critical_path_are_reported():
    nodes = [node("a"), node("slow", ["a"], 8, seconds=50), node("quick", ["a"]), node("z", ["slow", "quick"])]
    places = [(["a"], 0), (["quick"], 0), (["slow"], 1), (["z"], 0)]
    given_plan = {"partitions": [{"nodes": names, "devices": [device]} for names, device in places]}
    plan = partition_graph(graph_of(nodes, [999, 999]), "aot_based", plan=given_plan)
    assert [tuple(one.values()) for one in plan["transfers"]] == [
        (0, 1, 16, 0),
        (0, 2, 16, 8),
        (1, 3, 16, 0),
        (2, 3, 8, 4),
    ]
    assert plan["critical_path"] == {"partitions": [0, 2, 3], "nodes": ["a", "slow", "z"]}
    assert plan["latency_s"] == 1 + 8 + 50 + 4 + 1
