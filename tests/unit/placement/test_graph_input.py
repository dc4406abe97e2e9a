"""What partition_graph takes, and how it refuses the rest."""

import json

import jsonschema
import pytest
from ansible.errors import AnsibleFilterError
from hypothesis import given, settings
from hypothesis import strategies as st

from plugins.filter.placement import partition_graph
from plugins.module_utils.errors import AscendError
from plugins.module_utils.facts import as_plain
from plugins.plugin_utils.options import read_with_schema
from plugins.plugin_utils.partitioning.reader import MAX_DEVICES
from plugins.plugin_utils.schemas import load_schema
from tests.support.data import data_path
from tests.unit.placement.damage import JUNK, damaged
from tests.unit.placement.oracle import chain, graph_of, node

SMALL = chain(4, [60, 60])
HALVES = {"partitions": [{"nodes": ["n0", "n1"], "devices": [0]}, {"nodes": ["n2", "n3"], "devices": [1]}]}
WHOLE = {**SMALL, "mode": "aot_based", "options": {"plan": HALVES}}
VALIDATOR = jsonschema.Draft4Validator(load_schema("graph"))


def placing(*partitions):
    return {"mode": "aot_based", "plan": {"partitions": [{"nodes": n, "devices": d} for n, d in partitions]}}


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        (graph_of([node("z", ["a"]), node("a", ["b"]), node("b", ["a"])], [99]), {}, "cycle through 'a', 'b'. "),
        (graph_of([node("a", ["a"])], [99]), {}, "cycle through 'a'"),
        (graph_of([node("conv"), node("b", ["cnv"])], [99]), {}, "'b' reads 'cnv', .* Did you mean conv"),
        (graph_of([node("a", output=-1)], [99]), {}, "Node 'a': output_bytes is -1"),
        (graph_of([node("a", seconds=float("nan"))], [99]), {}, "Node 'a': compute_latency_s is nan"),
        (graph_of([{**node("a"), "mem_latency": 1}], [99]), {}, "Did you mean mem_latency_s"),
        (graph_of([{"name": "a", "output_bytes": 1}], [99]), {}, "Node 'a': total_bytes is missing"),
        (graph_of([node("a"), node(True)], [99]), {}, "Node 2: name is True"),
        (graph_of([node("a", ["b"] * 250_001)], [99]), {}, "inputs has 250,001 entries"),
        (graph_of([node("a"), node("a")], [99]), {}, "Two nodes are named 'a'"),
        (graph_of([node("x", op="placeholder")], [99]), {}, "no node that computes"),
        (graph_of([node("a", weights=100)], [99, 110]), {}, "Node 'a' needs 116 bytes .* 6 more than the largest"),
        (chain(9, [40, 40]), {}, "needs 144 bytes, 64 more than all devices"),
        (chain(4, [32, 32]), {"mode": "size_based"}, "no plan that fits.* holds .* too many"),
        (chain(4, [32, 32]), {"mode": "pipeline"}, "No cut into 2 stages"),
        (graph_of([node("a")] * 50_001, [99]), {}, "50,001 entries, and the limit is 50,000"),
        (chain(1, [99] * (MAX_DEVICES + 1)), {}, "the limit is 256"),
        (chain(1, []), {}, "devices is empty"),
        ({**SMALL, "rate": 0}, {}, "rate is 0. .* bytes a second"),
        (SMALL, {"mode": "sparse_nn"}, "needs a node whose op is embedding"),
        (SMALL, {"mode": "pipline"}, "Did you mean pipeline"),
        (SMALL, {"mode": "aot_based"}, "needs a plan"),
        (SMALL, {"mode": "pipeline", "plan": {}}, "makes its own plan"),
        (SMALL, placing((["n0", "n1", "n2", "n3"], [0])), "d0 holds 64 bytes, 4 too many"),
        (SMALL, placing((["n0", "n1"], [0]), (["n2", "n3"], [0])), "d0 holds 80 bytes, 20 too many"),
        (SMALL, placing((["n0", "n3"], [0]), (["n1", "n2"], [1])), "form a cycle"),
        (SMALL, placing((["n0", "n1"], [0]), (["n2"], [1])), "leaves out 'n3'"),
        (SMALL, placing((["n0", "n1"], [0]), (["n1"], [1])), "'n1', which is already placed"),
        (SMALL, placing((["n0", "n9"], [0])), "'n9', which is not in the graph"),
        (SMALL, placing((["n0"], [7])), r"devices \[7\]"),
        ("graph.json", {}, "Give the file's content"),
        ("[" * 100_000, {}, "nested too deeply"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_fault_is_named(graph, options, message):
    with pytest.raises(AnsibleFilterError, match=message):
        partition_graph(graph, **options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_saved_file_gives_the_same_plan(encoding):
    saved = json.dumps(SMALL, indent=2).replace("\n", "\r\n").encode(encoding)
    as_the_lookup_reads_it = saved.decode("utf-8", "surrogateescape")
    assert partition_graph(as_the_lookup_reads_it, "size_based") == partition_graph(SMALL, "size_based")


def test_spelling_and_the_order_of_nodes_do_not_matter():
    nodes = [{**one, "op": "Call", "total_bytes": "16", "output_bytes": 16.0} for one in reversed(SMALL["nodes"])]
    respelled = {**SMALL, "nodes": nodes}
    plan = partition_graph(
        respelled, "Size-Based", rate="2e0", saturate_host="No", devices=json.dumps(SMALL["devices"])
    )
    assert plan == partition_graph(SMALL, "size_based")


def test_devices_come_from_facts_with_their_free_memory(cluster):
    made = cluster({"hardware": "a2", "visible": [2, 5]}, {"hardware": "310p"})
    facts = {name: as_plain(made.facts(name)) for name in ("node1", "node2")}
    facts["node1"]["devices"][0]["memory_used_mb"] = 65000
    devices = partition_graph(SMALL, facts=facts)["devices"]
    assert [one["name"] for one in devices] == ["node1:npu2", "node1:npu5", "node2:npu0", "node2:npu1"]
    assert devices[0]["available_mem_bytes"] == 536 * 2**20
    facts["node1"]["devices"][1]["memory_used_mb"] = None
    with pytest.raises(AnsibleFilterError, match="free memory of NPU 5 is unknown"):
        partition_graph(SMALL, facts=facts["node1"])


def test_an_unhealthy_npu_is_no_device(cluster):
    facts = {"node1": as_plain(cluster({"hardware": "a2", "visible": [2, 5], "health": {2: "Critical"}}).facts())}
    assert [one["name"] for one in partition_graph(SMALL, facts=facts)["devices"]] == ["node1:npu5"]


def test_a_text_of_too_many_values_is_refused_before_it_is_parsed():
    with pytest.raises(AnsibleFilterError, match="more than the limit of 2,000,000 values"):
        partition_graph("[" + "{}," * 1_000_000)


def test_the_schema_accepts_the_shared_graphs():
    paths = list(data_path("graphs").glob("*.json"))
    assert paths
    for path in paths:
        VALIDATOR.validate(json.loads(path.read_text()))


def test_the_schema_checks_a_whole_file():
    jsonschema.Draft4Validator.check_schema(VALIDATOR.schema)
    VALIDATOR.validate(WHOLE)
    for key, value in [("nodes", []), ("nodes", [{}]), ("devices", [{}]), ("mode", "x"), ("options", {"plan": {}})]:
        assert not VALIDATOR.is_valid({**WHOLE, key: value})


@settings(max_examples=300)
@given(damaged({**node("a", ["x", 7]), "mem_latency_s": 0.5}))
def test_no_node_that_the_schema_refuses_gets_past_the_quick_test(entry):
    try:
        read_with_schema(entry, "graph", "node", "")
    except AscendError:
        with pytest.raises(AnsibleFilterError, match=r"^Node .*( is | has )"):
            partition_graph(graph_of([entry, node("x"), node(7)], [10**18]))


@settings(max_examples=300)
@given(damaged(WHOLE), st.sampled_from([None, "size_based", "kl_based", "pipeline"]))
def test_any_damage_gives_a_plan_or_a_message(graph, mode):
    try:
        assert partition_graph(graph, mode)["partitions"]
    except AnsibleFilterError as refusal:
        assert str(refusal).endswith(".")


@given(st.sampled_from(["mode", "devices", "facts", "rate", "plan", "saturate_host"]), JUNK)
def test_any_option_gives_a_plan_or_a_message(option, value):
    try:
        assert partition_graph(WHOLE, **{option: value})["partitions"]
    except AnsibleFilterError as refusal:
        assert str(refusal).endswith(".")
