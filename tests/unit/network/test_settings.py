"""What hccn_tool prints about a port, against the real captures."""

from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils import hccn_tool
from plugins.module_utils.errors import UnreadableError
from plugins.module_utils.hccn_tool import parse_conf, parse_setting, saved_setting
from plugins.module_utils.host import Reply
from plugins.module_utils.network.ping import read_summary
from tests.support.data import capture


@pytest.mark.parametrize(
    ("name", "setting", "value"),
    [
        ("ip-g__910a__1", "address", "10.161.200.10/24"),
        ("ip-g__a2-8card__1", "address", "10.1.112.213/16"),
        ("gateway-g__a2-910b3__1", "gateway", "10.12.165.1"),
        ("netdetect-g__a2-910b3__1", "netdetect", "10.12.165.1"),
        ("link-g__910a__1", "link", "UP"),
        ("link-g__a2-910b3__1", "link", "UP"),
        ("lldp-g__a2-8card__1", "switch_port", "400GE1/1/20:2"),
        ("lldp-g-grep-ifname__a2-910b3__1", "switch_port", "400GE1/1/5:1"),
        ("net_health-g__910a__1", "net_health", "Init"),
        ("net_health-g__a2-910b3__1", "net_health", "Success"),
        ("net_health-g-bad__910a__1", "net_health", "Socket failed"),
        ("optical-g__910a__1", "optics", "not present"),
        ("tls-g__910__1", "tls", "0"),
        ("tls-g-grep-switch__a2-910b3__1", "tls", "0"),
    ],
)
def test_a_capture_gives_its_value(name, setting, value):
    assert parse_setting(setting, capture(f"hccn_tool/{name}")) == value


@pytest.mark.parametrize(
    ("name", "status", "counts"),
    [
        ("ok__a2-8card__1", 0, (3, 3)),
        ("ok__a2-8card__2", 0, (3, 3)),
        ("partial-loss__unknown__1", 1, (3, 2)),
        ("total-loss__a3__1", 0, (3, 0)),
    ],
)
def test_a_ping_is_read_from_its_summary_not_its_exit_status(name, status, counts):
    assert read_summary(Reply("hccn_tool", status, capture(f"hccn_tool/ping-{name}"))) == counts


@pytest.mark.parametrize(
    ("name", "npu", "setting", "value"),
    [
        ("16-device__1", 0, "address", "127.0.0.24/17"),
        ("16-device__1", 0, "tls", "0"),
        ("a2-8card__2", 7, "address", "10.1.170.143/16"),
        ("a2-8card__2", 7, "netdetect", "10.1.0.1"),
        ("a2-8card__2", 7, "tls", None),
    ],
)
def test_hccn_conf_gives_the_saved_value(name, npu, setting, value):
    assert saved_setting(parse_conf(capture(f"files/hccn.conf__{name}")), npu, setting) == value


@pytest.mark.parametrize("name", ["a2-8card__1", "a2-8card__3"])
def test_every_address_of_a_whole_hccn_conf_is_read(name):
    text = capture(f"files/hccn.conf__{name}")
    saved = [saved_setting(parse_conf(text), npu, "address").partition("/")[0] for npu in range(8)]
    assert [f"address_{npu}={ip}" in text.splitlines() for npu, ip in enumerate(saved)] == [True] * 8


def test_in_hccn_conf_the_first_match_wins_and_comments_do_not_count():
    assert parse_conf("#mtu_0=1\nmtu_0=2\nmtu_0=3\narp_0=-i a=b") == {"mtu_0": "2", "arp_0": "-i a=b"}


@given(
    st.sampled_from(["address", "ipv6_address", "gateway", "netdetect", "mtu", "pfc", "dscp_33", "speed"]),
    st.lists(
        st.sampled_from(["ipaddr:", "netmask:", "gateway:", "mtu:", "1.2.3.4", "::", "/", "x", "\n", "33", " "]),
        max_size=6,
    ),
)
def test_rubbish_gives_a_value_or_a_reason(name, words):
    try:
        assert hccn_tool.read_with(partial(parse_setting, name), Reply("hccn_tool", 0, "".join(words)))
    except UnreadableError as error:
        assert error.reason
