"""Whether a job's NPUs and hosts can be reached at the addresses that they have, or are to have."""

import ipaddress
from dataclasses import replace
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.facts import servers_of
from plugins.module_utils.network.addressing import Addressing, Routing
from plugins.plugin_utils.cluster import Server
from tests.support.checks import check, named
from tests.support.plans import plan

# The simulator puts node1's NPUs in 10.20.1.0/24, and node2's in 10.20.2.0/24.
APART = {"hardware": "a2", "visible": [0, 1], "prefix": 24}
POD = {**APART, "hardware": "a3", "super_pod": 0}
BARE = {**APART, "npu_network": "none"}
OLD = {"hardware": "910a", "prefix": 24}
PARTS = ("npu_network", "rank_table")


def routed(entry):
    return [{**entry, "gateway": f"10.20.{number}.254"} for number in (1, 2)]


def declaring(**network):
    return {**BARE, "vars": {"ascend_network": network}}


def append(made, text, name="node1"):
    with (made.root(name) / "etc/hccn.conf").open("a") as file:
        file.write(text)


def test_servers_in_different_subnets_are_refused_once_with_the_fix(cluster):
    made = cluster(APART, APART)
    (finding,) = made.plan().errors
    assert (finding.rule, finding.host, finding.job) == ("subnet-differs", "node2", "default")
    assert finding.message.startswith("NPUs 0-1 are in 10.20.2.0/24, and NPU 0 of node1 is in 10.20.1.0/24.")
    assert "gateway" in finding.fix and "ascend_network" in finding.fix
    assert not [call for call in made.calls() if "-gateway" in call]
    assert named(check(made, pings="none")) == [("subnet-differs", "node2", None)]


@pytest.mark.parametrize(
    ("servers", "variables"),
    [
        ([routed(APART)[0], APART], {}),
        ([{**APART, "prefix": 16}, APART], {}),
        ([APART, {**APART, "files": {"etc/hccn.conf": ""}}], {}),
        ([OLD, OLD], {}),
        ([POD, {**POD, "super_pod": 1}], {}),
        ([POD, POD], {"ascend_table_version": "1.0"}),
        ([POD, POD], {"ascend_jobs": {"default": {"logical_super_pods": {"a": ["node1"], "b": ["node2"]}}}}),
    ],
    ids=["one gateway", "one narrow mask", "unsaved", "910A", "two pods", "a pod over RoCE", "logical pods"],
)
def test_a_layout_that_cannot_connect_is_refused(cluster, servers, variables):
    assert cluster(*servers, **variables).plan().refusal() == [("subnet-differs", "node2", None)]


@pytest.mark.parametrize(
    ("servers", "variables"),
    [
        ([{**APART, "addresses": {1: "10.99.0.1"}}], {}),
        ([POD, POD], {}),
        (routed(APART), {}),
        ([{**entry, "files": {"etc/hccn.conf": ""}} for entry in routed(APART)], {}),
        ([{**APART, "prefix": 16}, {**APART, "prefix": 13}], {}),
        ([{**OLD, "prefix": 16, "count": 2}], {}),
        ([{**OLD, "visible": [0, 1], "ports": {0: {"gateway": f"10.20.{n}.254"}}} for n in (1, 2)], {}),
        ([APART, APART], {"ascend_jobs": {"a": {"hosts": "node1"}, "b": {"hosts": "node2"}}}),
    ],
    ids=["one server", "one pod", "routed", "unsaved", "wide masks", "910A", "routed 910A", "separate jobs"],
)
def test_a_layout_that_works_is_not_blamed(cluster, servers, variables):
    made = cluster(*servers, **variables)
    assert made.plan().text == ""
    assert "subnet-differs" not in [rule for rule, _host, _npu in named(check(made, pings="none"))]


def test_pings_do_not_blame_the_unused_roce_subnets_of_one_pod(cluster):
    assert named(check(cluster(POD, POD))) == []


def test_static_routes_count_as_a_gateway(cluster):
    made = cluster(APART, APART, ascend_devices=0)
    append(made, "route_address_10.20.2.0_netmask_255.255.255.0_0=gateway_10.20.1.254\n")
    append(made, "ip_route_0=add 10.20.0.0/16 via 10.20.2.254 dev eth0 table 100\n", "node2")
    assert made.plan().text == ""


@pytest.mark.parametrize(
    "route",
    [
        "route_address_10.99.0.0_netmask_255.255.0.0_0=gateway_10.20.2.254",
        "ip_route_0=add 10.20.2.0/24 via 10.20.2.1 dev eth0 table 100",
    ],
)
def test_a_static_route_that_leads_elsewhere_is_no_gateway(cluster, route):
    made = cluster({**routed(APART)[0], "visible": [0]}, {**APART, "visible": [0]})
    append(made, f"{route}\n", "node2")
    (finding,) = made.plan().errors
    assert finding.rule == "subnet-differs" and "on node2. The saved routes there do not lead" in finding.message


def test_routes_that_cannot_be_read_are_a_warning(cluster):
    planned = cluster({**APART, "files": {"etc/hccn.conf": None}, "count": 2}).plan()
    assert (planned.errors, [finding.rule for finding in planned.warnings]) == ([], ["subnet-differs"])


def test_a_server_with_cached_facts_is_compared_by_its_addresses(cluster):
    servers = cluster(APART, APART).servers()
    servers["node1"] = Server("node1", servers["node1"].facts, in_run=False, variables=servers["node1"].variables)
    assert [(rule, host) for rule, host, _npu in plan(servers).refusal()] == [("subnet-differs", "node2")]


@pytest.mark.parametrize("parts", [PARTS, ["npu_network"], ["npu_network", "cpu_binding"]], ids=str)
def test_declared_subnets_without_a_gateway_change_no_server(cluster, parts):
    planned = cluster(declaring(subnet="10.30.0.0/24"), declaring(subnet="10.31.0.0/24")).plan(*parts)
    assert [finding.host for finding in planned.errors if finding.rule == "subnet-differs"] == ["node2"]
    assert planned.made.networks == {}


@pytest.mark.parametrize("parts", [PARTS, ["npu_network"]], ids=str)
@pytest.mark.parametrize(
    "servers",
    [
        [declaring(subnet=f"10.3{n}.0.0/24", gateway=f"10.3{n}.0.1") for n in (0, 1)],
        [{**APART, "vars": {"ascend_network": {"subnet": "10.20.0.0/16"}}}] * 2,
        [{**one, "vars": {"ascend_network": {"subnet": f"10.20.{n}.0/24"}}} for n, one in enumerate(routed(APART), 1)],
        [{**declaring(subnet=[f"10.3{n}.0.0/24" for n in range(4)]), "hardware": "910a"}] * 2,
        [{**declaring(subnet=f"10.3{n}.0.0/24"), "hardware": "a3", "super_pod": 0} for n in (0, 1)],
    ],
    ids=["gateways", "a repair", "existing gateways", "910A", "one pod"],
)
def test_a_declared_layout_that_works_is_accepted(cluster, servers, parts):
    planned = cluster(*servers).plan(*parts)
    assert (planned.text, list(planned.made.networks)) == ("", ["node1", "node2"])


def test_a_gateway_that_the_new_subnet_drops_does_not_count(cluster):
    first, second = routed(APART)
    planned = cluster(first, {**second, "vars": {"ascend_network": {"subnet": "10.31.0.0/24"}}}).plan(*PARTS)
    assert "there is no gateway on node2." in planned.text


NPU = st.tuples(st.integers(0, 3), st.sampled_from([22, 23, 24]), st.booleans())


@given(st.lists(st.tuples(NPU, NPU), min_size=2, max_size=4))
def test_a_job_is_refused_exactly_if_some_npu_cannot_send_to_one_of_another_server(layout):
    entries, routing, ports = [], [], []
    for number, own in enumerate(layout):
        entries.append({**APART, "addresses": {}})
        routing.append({})
        for npu, (third, prefix, has_gateway) in enumerate(own):
            address = ipaddress.ip_interface(f"10.20.{third}.{1 + 2 * number + npu}/{prefix}")
            entries[-1]["addresses"][npu] = str(address.ip)
            routing[-1][npu] = Routing(str(address.network), f"10.20.{third}.254" if has_gateway else None)
            ports.append((number, address, has_gateway))
    servers = servers_of(entries)
    for name, own in zip(list(servers), routing):
        servers[name] = replace(servers[name], addressing=Addressing(routing=own))
    connected = all(
        here == there or has_gateway or target.ip in source.network
        for (here, source, has_gateway), (there, target, _) in permutations(ports, 2)
    )
    assert {finding.rule for finding in plan(servers).errors} == (set() if connected else {"subnet-differs"})


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"ascend_network": {"subnet": "10.0.5.0/24"}}, "the host's subnet, 10.0.0.0/16"),
        ({"ascend_network": {"subnet": "10.0.0.0/8"}}, "the host's subnet, 10.0.0.0/16"),
        ({"ascend_npu_addresses": ["10.20.0.5/8"]}, "10.0.0.0/16. Choose another subnet in ascend_npu_addresses"),
        ({"ascend_network": {"subnet": "169.254.3.0/24"}}, "link-local range 169.254.0.0/16"),
        ({"ascend_network": {"subnet": "fe80::/64"}}, "link-local range fe80::/10"),
        ({"ascend_network": {"subnet": "198.51.0.0/16"}}, "overlaps 198.51.100.0/24"),
        ({"ascend_network": {"subnet": "2001:db8::/32"}}, "overlaps 2001:db8::/64"),
    ],
)
def test_a_declared_subnet_that_belongs_to_something_else_is_refused(cluster, variables, cause):
    planned = cluster(BARE, **variables).plan(*PARTS)
    assert cause in planned.text
    assert (planned.made.networks, planned.jobs["default"].files) == ({}, {})


def test_an_overlap_that_is_only_found_is_a_warning(cluster):
    report = check(cluster({"hardware": "a2", "prefix": 8}), pings="none")
    assert (report["ok"], named(report)) == (True, [("subnet-overlap", "node1", None)])


def ip_shows(*lines):
    return {"replies": [{"call": "ip -o addr show", "text": "\n".join(lines)}]}


ETH0 = "2: eth0    inet 10.0.0.11/16 scope global eth0"
ETH1 = "3: eth1    inet 10.7.7.7/16 scope global eth1"


def without_ip(address):
    return {"missing_tools": ["ip"], "files": {"proc/net/fib_trie": f"  |-- {address}\n     /32 host LOCAL"}}


@pytest.mark.parametrize(
    ("entry", "is_refused"),
    [
        ({}, True),
        (without_ip("10.0.0.11"), True),
        (without_ip("10.7.7.7"), False),
        ({"missing_tools": ["ip"]}, False),
        ({"files": {".dockerenv": ""}}, False),
        ({"files": {"run/.containerenv": ""}}, False),
        ({"vars": {"ascend_container_ip": "10.0.0.11"}}, False),
        (ip_shows(ETH0, ETH1, ETH1.replace("eth1", "eth2")), False),
        (ip_shows(ETH0, ETH1.replace("global", "global deprecated")), False),
    ],
    ids=str,
)
def test_a_host_address_is_refused_only_if_the_server_certainly_lacks_it(cluster, entry, is_refused):
    planned = plan(cluster({**APART, **entry}, ascend_host_ip="10.7.7.7").servers(inspect=True))
    assert [finding.rule for finding in planned.errors] == ["host-interface"] * is_refused


@pytest.mark.parametrize("line", ['{}="{}"\n', "{}={}\r\n", "{} = {} # NPU\n"], ids=ascii)
def test_an_edited_hccn_conf_gives_one_warning_and_no_change(cluster, line):
    made = cluster({"hardware": "a2"}, ascend_network={"subnet": "10.16.0.0/13"})
    path = made.root() / "etc/hccn.conf"
    path.write_bytes("".join(line.format(*one.split("=")) for one in path.read_text().splitlines()).encode())
    report = check(made, pings="none")
    assert (report["ok"], named(report)) == (True, [("hccn-conf-syntax", "node1", None)])
    assert "line 1-16 of" in str(report["findings"])
