"""Short inventories give the command lines of the vendor's recipes. tests/consumers gives them to the real parsers."""

import pytest

from tests.support.launches import launch
from tests.support.layouts import A2, VENDOR_LAYOUTS, started, written

S0, S1, S2, S3 = (f"10.0.0.{number}" for number in (11, 12, 13, 14))
HOSTS = ["node1", "node2", "node3", "node4"]
DP = "data-parallel-size data-parallel-size-local tensor-parallel-size data-parallel-start-rank data-parallel-address"


@pytest.mark.parametrize(("layout", "size", "local"), [("internal", "4", "2"), ("internal_a2", "2", "1")])
def test_internal_data_parallel(cluster, layout, size, local):
    made = written(cluster, *VENDOR_LAYOUTS[layout])
    (first,), (second,) = (started(made, host) for host in HOSTS[:2])
    assert (first.pick(DP), second.pick(DP)) == ([size, local, "8", None, S0], [size, local, "8", local, S0])
    assert first["data-parallel-rpc-port"] == second["data-parallel-rpc-port"] == "13389"
    assert (first["port"], "--headless" in first.argv, "--headless" in second.argv) == ("8080", False, True)


def test_a_pipeline_without_ray(cluster):
    made = written(cluster, *VENDOR_LAYOUTS["pipeline"])
    (first,), (second,) = (started(made, host) for host in HOSTS[:2])
    shared = "tensor-parallel-size pipeline-parallel-size nnodes master-addr master-port data-parallel-size"
    assert first.pick(shared) == second.pick(shared) == ["8", "2", "2", S0, "29500", None]
    assert [(one["node-rank"], "--headless" in one.argv) for one in (first, second)] == [("0", False), ("1", True)]


def test_a_pipeline_under_ray_has_the_recipes_environment(cluster):
    name = "RAY_EXPERIMENTAL_NOSET_ASCEND_RT_VISIBLE_DEVICES"
    made = written(cluster, [A2, A2], {"framework": "ray", "command": "vllm serve /m"})
    for host, address in zip(HOSTS, (S0, S1)):
        source = ["bash", "-c", '. "$0" && exec vllm']
        env = launch(made, name=host, script="env.sh", prefix=source)[1]
        assert (env[name], env["ASCEND_RT_VISIBLE_DEVICES"]) == ("1", "0,1,2,3,4,5,6,7")
        assert (env["MASTER_ADDR"], env["VLLM_HOST_IP"], env["HCCL_IF_IP"]) == (S0, address, address)


def test_prefill_and_decode_with_external_balancing(cluster):
    made = written(cluster, *VENDOR_LAYOUTS["external_sides"])
    servers = [started(made, host) for host in HOSTS]
    halves, singles = [[*range(8)], [*range(8, 16)]], [[npu] for npu in range(16)]
    table = [
        ("kv_producer", "2", "8", range(2), S0, halves),
        ("kv_producer", "2", "8", range(2), S1, halves),
        ("kv_consumer", "32", "1", range(16), S2, singles),
        ("kv_consumer", "32", "1", range(16, 32), S2, singles),
    ]
    sizes = {"prefill": {"dp_size": 2, "tp_size": 8}, "decode": {"dp_size": 32, "tp_size": 1}}
    for instances, (role, dp, tp, ranks, address, npus) in zip(servers, table):
        assert [one.npus for one in instances] == npus
        assert [int(one["data-parallel-rank"]) for one in instances] == list(ranks)
        assert [int(one["port"]) for one in instances] == list(range(7100, 7100 + len(ranks)))
        for one in instances:
            assert one.pick(DP) == [dp, None, tp, None, address]
            assert one["data-parallel-rpc-port"] == "13389"
            assert "--headless" not in one.argv
            assert (one.transfer["kv_role"], one.transfer["kv_connector_extra_config"]) == (role, sizes)
    kv_ports = [{one.transfer["kv_port"] for one in instances} for instances in servers]
    assert kv_ports == [{"61000"}, {"61016"}, {"61032"}, {"61032"}]

    (proxy,) = started(made, "node1", script="proxy.sh")
    decode_ports = " ".join(map(str, range(7100, 7116)))
    assert " ".join(proxy.argv) == (
        f"python3 /data/proxy.py --host {S0} --port 1999 --prefiller-hosts {S0} {S0} {S1} {S1} "
        f"--prefiller-ports 7100 7101 7100 7101 --decoder-hosts {f'{S2} ' * 16}{f'{S3} ' * 16}"
        f"--decoder-ports {decode_ports} {decode_ports}"
    )
    assert [made.file(host, file="proxy.sh").exists() for host in HOSTS] == [True, False, False, False]


def test_prefill_and_decode_with_internal_balancing(cluster):
    made = written(cluster, *VENDOR_LAYOUTS["internal_sides"])
    servers = [started(made, host)[0] for host in HOSTS]
    assert [one.pick(DP) for one in servers] == [
        ["2", "1", "16", None, S0],
        ["2", "1", "16", "1", S0],
        ["8", "4", "4", None, S2],
        ["8", "4", "4", "4", S2],
    ]
    assert ["--headless" in one.argv for one in servers] == [False, True, False, True]
    assert {one["port"] for one in servers} == {"8080"}
    assert [one.env["VLLM_HOST_IP"] for one in servers] == [S0, S1, S2, S3]
    sizes = {"prefill": {"dp_size": 2, "tp_size": 16}, "decode": {"dp_size": 8, "tp_size": 4}}
    shared = {"kv_connector": "MooncakeConnectorV1", "kv_connector_extra_config": sizes}
    producer = {**shared, "kv_role": "kv_producer", "kv_port": "61000"}
    consumer = {**shared, "kv_role": "kv_consumer", "kv_port": "61032"}
    assert [one.transfer for one in servers] == [producer, producer, consumer, consumer]
    lists = f"--prefiller-hosts {S0} --prefiller-ports 8080 --decoder-hosts {S2} --decoder-ports 8080"
    assert " ".join(started(made, "node1", script="proxy.sh")[0].argv).endswith(lists)


@pytest.mark.parametrize("as_in_the_recipe", [{}, {"prefill": 16, "decode": 32}])
def test_sglang_with_prefill_and_decode(cluster, as_in_the_recipe):
    servers, job = VENDOR_LAYOUTS["sglang_sides"]
    made = written(
        cluster, servers, {**job, **{name: {**job[name], "tp": tp} for name, tp in as_in_the_recipe.items()}}
    )
    instances = [started(made, host)[0] for host in HOSTS]
    options = "disaggregation-mode tp-size attn-dp-size nnodes node-rank host port disaggregation-bootstrap-port"
    assert [one.pick(f"{options} dist-init-addr") for one in instances] == [
        ["prefill", "16", "2", None, None, S0, "8000", "8998", None],
        ["prefill", "16", "2", None, None, S1, "8000", "8998", None],
        ["decode", "32", "32", "2", "0", S2, "8001", None, f"{S2}:28500"],
        ["decode", "32", "32", "2", "1", S3, "8001", None, f"{S2}:28500"],
    ]
    assert {one["disaggregation-transfer-backend"] for one in instances} == {"ascend"}
    assert {one.env["ASCEND_MF_STORE_URL"] for one in instances} == {f"tcp://{S0}:28800"}
    assert not any("ASCEND_MF_TRANSFER_PROTOCOL" in one.env for one in instances)
    assert " ".join(started(made, "node1", script="proxy.sh")[0].argv) == (
        f"python3 -m sglang_router.launch_router --host {S0} --port 6688 --prometheus-port 29000 --pd-disaggregation "
        f"--prefill http://{S0}:8000 8998 --prefill http://{S1}:8000 8998 --decode http://{S2}:8001"
    )
