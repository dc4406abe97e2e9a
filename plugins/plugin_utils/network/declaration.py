"""Reads a server's ascend_network and ascend_npu_addresses."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Union

from ...module_utils.errors import AscendError
from ...module_utils.lists import in_ascii, words
from ...module_utils.network.desired import as_settings, family_name, plain_address
from ..findings import short_repr, suggestion
from ..options import evaluated, is_unset, read_setting

Subnet = Union[ipaddress.IPv4Network, ipaddress.IPv6Network]

_PORT_KEYS = ("mtu", "tls", "pfc", "dscp_to_tc")
_KEYS = ("subnet", "gateway", "netdetect", *_PORT_KEYS, "force")


@dataclass(frozen=True)
class Network:
    """`port` holds what every NPU gets alike. `netdetect` is addresses, or the one word "gateway"."""

    subnets: tuple[Subnet, ...] = ()
    listed: Mapping[int, str] = field(default_factory=dict)
    gateways: tuple[str, ...] = ()
    netdetect: tuple[str, ...] = ()
    port: Mapping[str, Any] = field(default_factory=dict)
    force: bool = False

    @property
    def address_name(self) -> str:
        texts = [*map(str, self.subnets), *self.listed.values(), *self.gateways, *self.netdetect]
        return family_name("address", "".join(texts))

    def setting_names(self) -> list[str]:
        """What must be read from the ports to tell what would change."""
        probes = {"gateway": self.gateways, "netdetect": self.netdetect}
        names = [self.address_name.replace("address", name) for name, declared in probes.items() if declared]
        return [self.address_name, *names, *as_settings(self.port, "910a", False)]


def read_network(variables: Mapping[str, Any]) -> Network | None:
    given, listed = (evaluated(variables.get(name), name) for name in ("ascend_network", "ascend_npu_addresses"))
    if not given and not listed:
        return None
    if given and not isinstance(given, dict):
        raise AscendError(f"ascend_network is {short_repr(given)}. Make it a mapping: {{subnet: 10.20.0.0/16}}")
    given = {key: value for key, value in (given or {}).items() if not is_unset(value)}
    for key in given.keys() - _KEYS:
        nearest = suggestion(str(key), _KEYS)
        raise AscendError(
            f"ascend_network has the unknown key {short_repr(key)}. {nearest}The keys are: {', '.join(_KEYS)}."
        )
    port = {key: given[key] for key in _PORT_KEYS if key in given}
    if "tls" in port:
        port["tls"] = read_setting("switch", port["tls"], "ascend_network's tls")
    if not isinstance(port.get("dscp_to_tc", {}), dict):
        raise AscendError(f"dscp_to_tc is {short_repr(port['dscp_to_tc'])}. Make it a mapping: {{33: 2}}")
    probes = [word.lower() for word in _items(given.get("netdetect"), "netdetect")]
    network = Network(
        subnets=tuple(map(_subnet, _items(given.get("subnet"), "subnet"))),
        listed=_listed(listed),
        gateways=tuple(str(plain_address(text, "gateway")) for text in words(given.get("gateway"))),
        netdetect=tuple(text if probes == ["gateway"] else str(plain_address(text, "netdetect")) for text in probes),
        port=port,
        force=read_setting("switch", given.get("force", False), "ascend_network's force"),
    )
    _check_whole(network)
    return network


def _check_whole(network: Network) -> None:
    probes = [text for text in network.netdetect if text != "gateway"]
    texts = [*map(str, network.subnets), *network.listed.values(), *network.gateways, *probes]
    if len({":" in text for text in texts}) > 1:
        raise AscendError("ascend_network and ascend_npu_addresses mix IPv4 and IPv6. Keep to one family.")
    if network.netdetect == ("gateway",) and not network.gateways:
        raise AscendError("netdetect is 'gateway', but ascend_network has no gateway. Add one.")
    for gateway in network.gateways if network.subnets else ():
        if not any(ipaddress.ip_address(gateway) in subnet for subnet in network.subnets):
            raise AscendError(f"The gateway {gateway} is in none of ascend_network's subnets. Correct one of them.")
    network.setting_names()


def _items(value: Any, label: str) -> list[str]:
    """For lists whose order says which NPU gets what."""
    has_gap = any(map(is_unset, value)) if isinstance(value, list) else re.search(r"(^|,)\s*,", in_ascii(str(value)))
    if has_gap:
        raise AscendError(f"{label} is {short_repr(value)}, which has an empty item. Fill it in, or remove it.")
    return words(value)


def _subnet(text: str) -> Subnet:
    try:
        subnet = ipaddress.ip_interface(text).network
    except ValueError:
        subnet = None
    if subnet is None or subnet.num_addresses < 4:
        raise AscendError(f"The subnet {short_repr(text)} is no subnet. Write it as 10.20.0.0/16.")
    if ipaddress.ip_interface(text).ip != subnet.network_address:
        raise AscendError(f"The subnet {text} does not start at its first address. Did you mean {subnet}?")
    return subnet


def _listed(value: Any) -> dict[int, str]:
    """A list goes by physical id from 0."""
    if not isinstance(value, dict):
        return dict(enumerate(_items(value or None, "ascend_npu_addresses")))
    if not all(re.fullmatch("[0-9]{1,4}", str(npu)) for npu in value):
        raise AscendError(f"ascend_npu_addresses is {short_repr(value)}. Give a list, or a mapping from physical ids.")
    return {int(npu): str(address).strip() for npu, address in value.items()}
