"""A new address must not delete the user's routes in hccn.conf, or leave them with an old address."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils.errors import AscendError
from plugins.module_utils.network.configure import configure
from plugins.module_utils.network.ports import Port
from plugins.module_utils.network.routes import require_routes_kept, route_lines

# The NPUs have 10.20.1.1/13 and 10.20.1.2/13.
SERVER = {"hardware": "a2", "visible": [0, 1], "gateway": "10.16.0.1"}
PARTS = ("npu_network", "rank_table")
OTHER_SUBNET = {1: "10.30.0.2/16"}
SAME_SUBNET = {1: "10.20.1.9/13"}
SWAP = {0: "10.20.1.2/13", 1: "10.20.1.1/13"}
MAC = "02:00:00:00:00:dd"


def add_lines(made, *lines, name="node1"):
    conf = made.root(name) / "etc/hccn.conf"
    conf.write_text(conf.read_text() + "".join(f"{line}\n" for line in lines))
    return conf


def devices(addresses):
    return [{"physical_id": npu, "address": address} for npu, address in addresses.items()]


@pytest.mark.parametrize(
    ("addresses", "line", "harm"),
    [
        (OTHER_SUBNET, "ip_route_1=add 10.40.0.0/16 via 10.16.0.1 dev eth1 table 101", "would delete"),
        (OTHER_SUBNET, "route_address_10.42.0.0_netmask_255.255.0.0_1=gateway_10.16.0.9", "would delete"),
        ({1: "10.20.1.2/24"}, "ip_route_1=add 10.40.0.0/16 via 10.16.0.1 dev eth1 table 101", "would delete"),
        ({1: "fd30::2/64"}, "IPv6route_address_fd40::/32_1=next_address_fd20::1", "would delete"),
        (SAME_SUBNET, "ip_rule_1=add from 10.20.1.2 table 101", "would stay in"),
        (SAME_SUBNET, "ip_route_1=add 10.16.0.0/13 via 10.20.1.2 dev eth1 table 101", "would stay in"),
        (SAME_SUBNET, f"arp_0=-i eth0 -s 10.20.1.2 {MAC}", "would stay in"),
        (SWAP, "ip_rule_1=add from 10.20.1.2 table 101", "would stay in"),
        (SWAP, f"arp_0=-i eth0 -s 10.20.1.2 {MAC}", "would stay in"),
    ],
)
def test_harm_to_a_saved_line_is_refused_before_anything_changes(cluster, addresses, line, harm):
    made = cluster(SERVER, ascend_npu_addresses=addresses, ascend_network={"force": True})
    conf = add_lines(made, line)
    before = conf.read_text()
    expected = f"{harm} line 7 ({line})"
    for check_mode in (True, False):
        with pytest.raises(AscendError, match="Or correct or delete those lines") as refusal:
            configure(made.host(), devices(addresses), True, check_mode)
        assert expected in str(refusal.value)
    planned = made.plan("npu_network")
    assert [(one.rule, expected in one.message) for one in planned.errors] == [("network-refused", True)]
    assert (planned.made.networks, made.sets(), conf.read_text()) == ({}, [], before)
    assert list(conf.parent.glob("hccn.conf.*")) == []


@pytest.mark.parametrize(
    ("addresses", "line"),
    [
        (SAME_SUBNET, "ip_route_1=add 10.40.0.0/16 via 10.16.0.1 dev eth1 table 101"),
        (SAME_SUBNET, "ip_rule_1=add from 10.20.1.9 table 101"),
        (SAME_SUBNET, f"arp_0=-i eth0 -s 10.20.1.22 {MAC}"),
        (SAME_SUBNET, "#ip_rule_1=add from 10.20.1.2 table 101"),
        (OTHER_SUBNET, "ip_route_1=add 10.40.0.0/16 via 10.30.0.1 dev eth1 table 101"),
        (OTHER_SUBNET, "ip_route_0=add 10.40.0.0/16 via 10.16.0.1 dev eth0 table 100"),
        (OTHER_SUBNET, "IPv6route_address_fd40::/32_1=next_address_fd20::1"),
        ({1: "10.20.1.2/12"}, "ip_rule_1=add from 10.20.1.2 table 101"),
        (SWAP, "ip_route_1=add 10.16.0.0/13 via 10.20.1.1 dev eth1 table 101"),
    ],
)
def test_a_line_that_fits_the_new_address_is_kept(cluster, addresses, line):
    made = cluster(SERVER, ascend_npu_addresses=addresses)
    conf = add_lines(made, line)
    assert made.plan("npu_network").errors == []
    assert configure(made.host(), devices(addresses), False, False).changes
    assert conf.read_text().splitlines().count(line) == 1


def test_an_address_that_another_servers_line_names_is_kept_and_no_table_is_written(cluster):
    made = cluster({**SERVER, "vars": {"ascend_npu_addresses": SAME_SUBNET}}, SERVER)
    add_lines(made, f"arp_0=-i eth0 -s 10.20.1.2 {MAC}", name="node2")
    planned = made.plan(*PARTS)
    (finding,) = [one for one in planned.errors if one.host == "node1"]
    assert finding.rule == "network-refused" and "/etc/hccn.conf of node2, line 7" in finding.message
    assert (planned.made.networks, planned.jobs["default"].files) == ({}, {})


@given(st.lists(st.text(" _=/#.:10abf\r\ufeff\n") | st.sampled_from(["ip_route_0=", "arp_0=", "via ", "10.0.0.1"])))
def test_the_planner_judges_its_extract_as_the_module_judges_the_file(pieces):
    def verdict(text):
        try:
            require_routes_kept(text, {0: Port({"address": "10.0.0.1/24"})}, {0: {"address": "10.1.0.1/24"}})
        except AscendError as refusal:
            return str(refusal)
        return None

    text = "".join(pieces)
    assert verdict(route_lines(text)) == verdict(text)
