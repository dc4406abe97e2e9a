"""The parsers of hccn_tool and hccn.conf, on output that we wrote and on the real captures."""

import ipaddress
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils import hccn_tool
from plugins.module_utils.errors import TransientError, UnreadableError
from plugins.module_utils.hccn_tool import parse_conf, parse_setting, saved_setting
from plugins.module_utils.host import Reply
from plugins.module_utils.network.ping import read_summary
from plugins.module_utils.network.ports import saved_addresses
from tests.support.data import capture

CONF = """\
address_0=10.50.0.2
netmask_0=255.255.240.0
gateway_0=10.50.0.1
netdetect_0=10.50.0.254
send_arp_status_0=1
tls_enable_0=0
mtu_0=4200
bitmap_0=0,0,0,1,0,0,0,0
dscp_tc_0=26:1,33:2,
IPv6address_10=FD50:0::A
IPv6netmask_10=64
IPv6gateway_10=fd50::1
"""


def read(name, text, status=0):
    return hccn_tool.read_with(partial(parse_setting, name), Reply("hccn_tool", status, text))


@pytest.mark.parametrize(
    ("setting", "text", "value"),
    [
        ("address", "ipaddr:10.50.0.2\nnetmask:255.255.240.0\n", "10.50.0.2/20"),
        ("ipv6_address", "ipv6_address:fd50:0:0:0:0:0:0:a\nprefix_length:64\n", "fd50::a/64"),
        ("gateway", "default gateway:10.50.0.1, Iface:eth3\n", "10.50.0.1"),
        ("ipv6_gateway", "gateway:fd50::1\n", "fd50::1"),
        ("netdetect", "netdetect address: 10.50.0.254\n", "10.50.0.254"),
        ("netdetect", "netdetect addr: 10.50.0.254\n", "10.50.0.254"),
        ("mtu", "mtu:4200\n", "4200"),
        ("link", "link status: DOWN\n", "DOWN"),
        ("speed", "Speed: 200000 Mb/s\n", "200000"),
        ("speed", "Speed: Unknown!\n", "Unknown"),
        ("net_health", "net health status: Receive timeout\n", "Receive timeout"),
        ("tls", "dev_id:0, tls switch[1](0:disable, 1:enable), tls alarm time threshold[60]days\n", "1"),
        ("pfc", "priority   0 1 2 3 4 5 6 7\nenabled    0 0 0 1 0 0 0 0\n", "0,0,0,1,0,0,0,0"),
        ("dscp_33", "dscp      tc\n  33       2\n", "2"),
        ("optics", "optical info:\npresent              : not present\n", "not present"),
        ("optics", "optical info:\npresent              : present\n", "present"),
        ("switch_port", "Port ID TLV\n\tIfname: 200GE2/0/9\nEnd of LLDPDU TLV\n", "200GE2/0/9"),
    ],
)
def test_each_setting_is_read(setting, text, value):
    assert read(setting, text) == value


@pytest.mark.parametrize(
    ("text", "status", "kind", "cause", "fix"),
    [
        ("Get ipconf failed, because no ip was preset there!", 13, UnreadableError, "not_set", ""),
        ("The command is not supported on this product.", 13, UnreadableError, "unsupported", ""),
        ("Get gateway failed, because no gateway was preset there!", 2, UnreadableError, "not_set", ""),
        ("This device does not support IPV6!", 23, UnreadableError, "unsupported", ""),
        ("hccn_tool is busy, please try again.", 11, TransientError, "failed", "Wait"),
        ("Get lock failed. Please try again.", 25, TransientError, "failed", "Wait"),
        ("The device is occupied. Please try again later.", 31, TransientError, "failed", "Wait"),
        ("The system is in optical module initializing, please try again later.", 18, TransientError, "failed", "Wait"),
        ("another failure with that status", 25, UnreadableError, "failed", "Run that command"),
        ("permission denied: pls check this cmd run permission.", 12, UnreadableError, "failed", "become"),
        ("The hccn.conf can't access", 29, UnreadableError, "failed", "Create /etc/hccn.conf"),
        ("Command execute failed!", 1, UnreadableError, "failed", "Run that command"),
    ],
)
def test_a_failure_gives_its_cause_and_fix(text, status, kind, cause, fix):
    with pytest.raises(UnreadableError) as raised:
        read("address", text, status)
    assert (type(raised.value), raised.value.cause) == (kind, cause)
    assert fix in raised.value.fix


def test_the_vnic_address_is_read():
    text = "vnic link status: UP\nvnic ipaddr: 192.5.2.190\nvnic netmask: 255.255.255.0\n"
    assert hccn_tool.read_address(Reply("hccn_tool", 0, text), "vnic ipaddr") == "192.5.2.190"


@given(st.ip_addresses().filter(lambda ip: not ip.is_unspecified))
def test_any_address_comes_back_whole(ip):
    assert ipaddress.ip_address(hccn_tool.read_address(Reply("", 0, f"k:{ip.exploded}\nmask:1\n"), "k")) == ip


@pytest.mark.parametrize(
    ("summary", "status", "counts"),
    [
        ("3 packets transmitted, 2 received, 33.33% packet loss", 1, (3, 2)),
        ("3 packets transmitted, 0 received, 100.00% packets loss", 0, (3, 0)),
    ],
)
def test_lost_packets_are_counted_whatever_the_exit_status(summary, status, counts):
    assert read_summary(Reply("hccn_tool", status, f"device 0 PING 10.50.0.3\n{summary}\n")) == counts


@pytest.mark.parametrize(
    ("npu", "setting", "value"),
    [
        (0, "address", "10.50.0.2/20"),
        (0, "gateway", "10.50.0.1"),
        (0, "tls", "0"),
        (0, "mtu", "4200"),
        (0, "pfc", "0,0,0,1,0,0,0,0"),
        (0, "dscp_33", "2"),
        (0, "dscp_3", None),
        (10, "ipv6_address", "fd50::a/64"),
        (1, "ipv6_address", None),
    ],
)
def test_each_saved_setting_is_read(npu, setting, value):
    assert saved_setting(parse_conf(CONF), npu, setting) == value


def test_saved_addresses_are_listed_by_npu():
    assert saved_addresses(parse_conf(CONF)) == {
        "0": ["10.50.0.2"],
        "10": ["fd50::a"],
        "gateway": ["10.50.0.1", "fd50::1"],
        "netdetect": ["10.50.0.254"],
    }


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
def test_invalid_output_gives_a_value_or_a_reason(name, words):
    try:
        assert hccn_tool.read_with(partial(parse_setting, name), Reply("hccn_tool", 0, "".join(words)))
    except UnreadableError as error:
        assert error.reason


@given(
    start=st.sampled_from(["", "\ufeff", "# 网络\n\n"]),
    blank=st.sampled_from(["", " ", "\t", "\u3000"]),
    quotes=st.sampled_from(["{}", '"{}"', "'{}'", "\u201c{}\u201d"]),
    comment=st.sampled_from(["", " # rack=3"]),
    line_end=st.sampled_from(["\n", "\r\n"]),
    finished=st.booleans(),
)
def test_hccn_conf_means_the_same_however_it_was_saved(start, blank, quotes, comment, line_end, finished):
    settings = dict(line.split("=") for line in CONF.splitlines() if "tls" not in line)
    lines = [f"{blank}{key}{blank}={blank}{quotes.format(value)}{comment}" for key, value in settings.items()]
    assert parse_conf(start + line_end.join(lines) + line_end * finished) == settings


def test_a_key_that_the_tool_cannot_see_loses_to_its_own_and_allows_no_tls_query():
    assert parse_conf("mtu_0 = 1500\n tls_enable_0=1\nmtu_0=4200\n") == {"mtu_0": "4200"}
