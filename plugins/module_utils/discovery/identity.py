"""The addresses under which a server appears in a rank table."""

from __future__ import annotations

import ipaddress
from dataclasses import dataclass
from functools import partial

from .. import host_address
from ..errors import AscendError, UnreadableError
from ..host import Host
from .unknowns import Unknowns


@dataclass(frozen=True)
class Identity:
    host_ip: str | None
    host_interface: str | None
    container_ip: str | None


def find_identity(host: Host, given_ip: str | None, unknowns: Unknowns) -> Identity:
    # MindIE's guides export HOST_IP on bare metal too, where a stale one must not win.
    in_pod = "POD_IP" in host.environ or "KUBERNETES_SERVICE_HOST" in host.environ
    container_ip = unknowns.attempt("container_ip", partial(_from_environment, host, "POD_IP")) if in_pod else None
    if given_ip:
        try:
            host_ip: str | None = str(ipaddress.ip_address(given_ip.strip()))
        except ValueError:
            raise AscendError(f"The host address {given_ip!r} is not an IP address. Correct ascend_host_ip.") from None
    elif in_pod and host.environ.get("HOST_IP"):
        host_ip = unknowns.attempt("host_ip", partial(_from_environment, host, "HOST_IP"))
    else:
        address = unknowns.attempt("host_ip", partial(host_address.default_address, host))
        return Identity(address.ip if address else None, address.interface if address else None, container_ip)
    interface = (
        unknowns.attempt("host_interface", partial(host_address.interface_of, host, host_ip)) if host_ip else None
    )
    return Identity(host_ip, interface, container_ip)


def _from_environment(host: Host, variable: str) -> str | None:
    text = host.environ.get(variable, "").strip()
    try:
        return str(ipaddress.ip_address(text)) if text else None
    except ValueError:
        raise UnreadableError(f"{variable} is {text[:60]!r}, not an IP address", f"Correct {variable}.") from None
