"""Builds the arguments of `hccn_tool` on 910A, A2 and A3, and reads its output and /etc/hccn.conf.

The value of every setting is text in one canonical spelling, so that values can be compared.
"""

from __future__ import annotations

import ipaddress
import re
from dataclasses import dataclass
from typing import Callable, TypeVar

from .errors import NOT_SET, SEE_OUTPUT, UNSUPPORTED, LinkDownError, TransientError, UnreadableError
from .host import Reply

T = TypeVar("T")

_BUSY_STATUS = 11
_FIXES = (
    ("permission denied", "Run with become."),
    ("hccn.conf can't access", "Create /etc/hccn.conf, or mount it into the container."),
)
# The last is what a driver says to a query that came after it.
_REFUSALS = ("not supported on this", "does not support", "Get invalid major cmd.")
# Each DSCP is a setting of its own, named dscp_0 to dscp_63.
_DSCP = "dscp_"
# Drivers in the field print "netdetect address", and the driver's source prints "netdetect addr".
_NETDETECT = r"netdetect addr(?:ess)?: *(\S+)"
_QUOTES = "\"'\u2018\u2019\u201c\u201d"


@dataclass(frozen=True)
class ConfEntry:
    """One line of hccn.conf, as it is meant. The tool trims nothing, so only an exact line means the same to it."""

    number: int
    key: str
    value: str
    has_exact_key: bool
    is_exact: bool


@dataclass(frozen=True)
class Setting:
    """How one setting of a port is read and written.

    `pattern` finds the parts of its value in the answer to `-g`. `words` names those parts for `-s`, and `keys` names
    them in hccn.conf.
    """

    option: str
    pattern: str
    words: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()
    canonical: Callable[[str], str] = str


def _ip(text: str) -> str:
    """The canonical spelling of an address, with its prefix if it has a mask."""
    address = ipaddress.ip_interface(text)
    if address.ip.is_unspecified:
        raise UnreadableError("none is set", cause=NOT_SET)
    return str(address) if "/" in text else str(address.ip)


def _flags(text: str) -> str:
    return ",".join(re.findall("[01]", text))


# In the order in which they can be set.
_SETTINGS = {
    "mtu": Setting("-mtu", r"mtu: *([0-9]+)", ("size",), ("mtu",)),
    "address": Setting("-ip", r"ipaddr: *(\S+)\s+netmask: *(\S+)", ("address", "netmask"), ("address", "netmask"), _ip),
    "ipv6_address": Setting(
        "-ip -inet6",
        r"ipv6_address: *(\S+)\s+prefix_length: *(\S+)",
        ("ipv6_address", "prefix_length"),
        ("IPv6address", "IPv6netmask"),
        _ip,
    ),
    "gateway": Setting("-gateway", r"gateway: *([^\s,]+)", ("gateway",), ("gateway",), _ip),
    "ipv6_gateway": Setting("-gateway -inet6", r"gateway: *([^\s,]+)", ("ipv6_gateway",), ("IPv6gateway",), _ip),
    "netdetect": Setting("-netdetect", _NETDETECT, ("address",), ("netdetect",), _ip),
    "ipv6_netdetect": Setting("-netdetect -inet6", _NETDETECT, ("ipv6_address",), ("IPv6netdetect",), _ip),
    "pfc": Setting("-pfc", r"enabled((?:[ \t]+[01]){8})", ("bitmap",), ("bitmap",), _flags),
    "tls": Setting("-tls", r"tls switch\[([01])\]", ("enable",), ("tls_enable",)),
    "link": Setting("-link", r"link status: *(\w+)"),
    "speed": Setting("-speed", r"Speed: *([0-9]+|Unknown)"),
    "net_health": Setting("-net_health", r"net health status: *(.*\S)"),
    "optics": Setting("-optical", r"present +: *(present|not present)"),
    "switch_port": Setting("-lldp", r"Ifname: *(.*\S)"),
}


def ip_of(address: str) -> str:
    """An address setting without its prefix."""
    return address.partition("/")[0]


def dscp_name(dscp: int) -> str:
    return f"{_DSCP}{dscp}"


def in_safe_order(names: list[str]) -> list[str]:
    """Sort settings to be set: the tool refuses IPv6 under a small MTU, and a gateway before an address."""
    ordered = [name for name in _SETTINGS if name in names]
    return ordered + sorted(name for name in names if name not in _SETTINGS)


def may_drop_link(name: str) -> bool:
    """Whether setting this may take the link down for a while, as a change of PFC or of priorities does."""
    return name == "pfc" or name.startswith(_DSCP)


def query_arguments(name: str) -> list[str]:
    """The arguments after `-i N` that read a setting."""
    if name.startswith(_DSCP):
        return ["-dscp_to_tc", "-g", "dscp", _dscp_of(name)]
    return [*_SETTINGS[name].option.split(), "-g"]


def parse_setting(name: str, text: str) -> str:
    """The value in the answer to `query_arguments`. Raises ValueError."""
    setting = _SETTINGS.get(name) or Setting("", rf"(?m)^\s*{_dscp_of(name)}\s+([0-9]+)\s*$")
    match = re.search(setting.pattern, text)
    if not match:
        raise ValueError(f"no {name}")
    return setting.canonical("/".join(match.groups()))


def set_arguments(name: str, value: str) -> list[str]:
    """The arguments after `-i N` that set a value."""
    if name.startswith(_DSCP):
        return ["-dscp_to_tc", "-s", "dscp", _dscp_of(name), "tc", value]
    if name == "address":
        value = ipaddress.ip_interface(value).with_netmask
    setting = _SETTINGS[name]
    arguments = [*setting.option.split(), "-s"]
    for word, part in zip(setting.words, value.split("/")):
        arguments += [word, part]
    return arguments


def conf_entries(text: str) -> list[ConfEntry]:
    """The settings in /etc/hccn.conf, without what editors add: quotes, blanks, comments, a CR or a byte order mark."""
    entries = []
    for number, line in enumerate(text.split("\n"), 1):
        written_key, sign, written_value = line.partition("=")
        key = written_key.lstrip("\ufeff").strip()
        if sign and not key.startswith("#"):
            value = written_value.partition("#")[0].strip().strip(_QUOTES).strip()
            entries.append(ConfEntry(number, key, value, key == written_key, line == f"{key}={value}"))
    return entries


def parse_conf(text: str) -> dict[str, str]:
    """The keys and values of /etc/hccn.conf. As in the tool, the first line with a key wins."""
    conf: dict[str, str] = {}
    # The tool does not see a key with blanks around it, so it adds its own line and leaves that one.
    for entry in sorted(conf_entries(text), key=lambda entry: not entry.has_exact_key):
        # Asking for the TLS switch would add such a line, so that key counts only if the tool sees it.
        if entry.has_exact_key or not entry.key.startswith("tls_enable"):
            conf.setdefault(entry.key, entry.value)
    return conf


def saved_setting(conf: dict[str, str], npu: int, name: str) -> str | None:
    """The value in hccn.conf, which the NPU gets back at its next boot."""
    if name.startswith(_DSCP):
        classes: dict[str, str] = dict(re.findall("([0-9]+):([0-9]+)", conf.get(f"dscp_tc_{npu}", "")))
        return classes.get(_dscp_of(name))
    setting = _SETTINGS[name]
    text = "/".join(conf[f"{key}_{npu}"] for key in setting.keys if f"{key}_{npu}" in conf)
    try:
        return setting.canonical(text) if text else None
    except (ValueError, UnreadableError):
        return text


def read_address(reply: Reply, key: str) -> str:
    """The address after `key`: `ipaddr`, `ipv6_address` or `vnic ipaddr`."""
    raise_failure(reply)
    for line in reply.text.splitlines():
        # An IPv6 address holds colons, so only the first one divides.
        name, _colon, value = line.partition(":")
        if name.strip() == key:
            return _real_address(value.strip(), reply)
    raise UnreadableError(reply.account, SEE_OUTPUT)


def read_with(parse: Callable[[str], str], reply: Reply) -> str:
    """Parse a reply, or raise the failure that it reports."""
    try:
        return parse(reply.text)
    except ValueError:
        raise_failure(reply)
        raise UnreadableError(reply.account, SEE_OUTPUT) from None


def read_query(parse: Callable[[str], T], reply: Reply) -> T:
    """Raise the failure that the reply to a query about health reports, or else parse it."""
    # An Atlas 900 A3 reads some modules through another NPU, which a container may lack.
    if "Control link unreachable" in reply.text:
        raise UnreadableError(reply.account, cause=UNSUPPORTED)
    raise_failure(reply)
    try:
        return parse(reply.text)
    except ValueError as error:
        raise UnreadableError(f"{reply.account} ({error})", SEE_OUTPUT) from None


def read_set_reply(reply: Reply) -> None:
    """Raise the failure of a set, if any. An older driver may succeed in silence, and every set is read back."""
    if reply.status != 0 or reply.text.strip():
        raise_failure(reply)


def raise_failure(reply: Reply) -> None:
    """Raise the failure that a reply reports, if any."""
    # The text decides, not the exit status: 13 means both "no address" and "wrong product".
    if "no ip was preset" in reply.text:
        raise UnreadableError("no address is set", cause=NOT_SET)
    if "no gateway was preset" in reply.text:
        raise UnreadableError("no gateway is set", cause=NOT_SET)
    if any(text in reply.text for text in _REFUSALS):
        raise UnreadableError(reply.account, cause=UNSUPPORTED)
    if "Link status is down" in reply.text:
        raise LinkDownError(reply.account, "Check the port's cable and its switch port.")
    # 25 means both "lock failed, try again" and "too many PFC priorities".
    asks_for_retry = "try again" in reply.text or "is busy" in reply.text
    if reply.status == _BUSY_STATUS or asks_for_retry or not reply.text.strip():
        raise TransientError(reply.account, "Wait for other users of hccn_tool to finish, then run again.")
    if reply.status != 0:
        for text, fix in _FIXES:
            if text in reply.text:
                raise UnreadableError(reply.account, fix)
        raise UnreadableError(reply.account, SEE_OUTPUT)


def _real_address(text: str, reply: Reply) -> str:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        address = None
    if address is None or address.is_unspecified:
        raise UnreadableError(f"'{reply.command}' gives the placeholder {text[:60]!r}", cause=NOT_SET)
    return str(address)


def _dscp_of(name: str) -> str:
    return name[len(_DSCP) :]
