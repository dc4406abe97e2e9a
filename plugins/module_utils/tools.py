"""Runs the driver's two tools, npu-smi and hccn_tool, and returns their parsed answers."""

from __future__ import annotations

import threading
from functools import partial
from typing import Any, Callable, Sequence, TypeVar

from . import hccn_tool, npu_smi
from .errors import FAILED, NOT_SET, HungError, UnreadableError
from .facts import SUBSETS, Facts
from .hccn_tool import parse_setting, query_arguments, set_arguments
from .host import Host, Reply
from .installation import Installation

T = TypeVar("T")

# On a poor link, -hccs_ping takes up to 60 s.
_HCCS_PING_S = 70


class Tools:
    """The tools of one server. Each method raises UnreadableError when it gets no answer."""

    def __init__(self, host: Host, installation: Installation) -> None:
        host.add_libraries(installation.libraries)
        self._host = host
        self._directory = installation.tools
        self._paths = {name: host.find_tool(name, [installation.tools]) for name in ("npu-smi", "hccn_tool")}

    def chip_map(self) -> npu_smi.ChipMap:
        return self.ask_npu_smi(npu_smi.parse_map, "-m")

    def overview(self) -> npu_smi.Overview:
        return self.ask_npu_smi(npu_smi.parse_overview)

    def topology(self) -> npu_smi.Topology:
        return self.ask_npu_smi(npu_smi.parse_topology, "-t", "topo")

    def card_and_chip(self, physical_id: int) -> tuple[int, int]:
        return self.ask_npu_smi(npu_smi.parse_remap, "-t", "phyid-remap", "-p", physical_id, npu=physical_id)

    def pod_place(self, card_id: int | None, chip_id: int | None, npu: int | None = None) -> npu_smi.PodPlace:
        place = self.ask_npu_smi(npu_smi.parse_pod_place, "-t", "spod-info", "-i", card_id, "-c", chip_id, npu=npu)
        if place is None:
            raise UnreadableError("the server is in no super pod", cause=NOT_SET)
        return place

    def roce_address(self, physical_id: int) -> str:
        """The IPv4 address, or failing that the IPv6 one."""
        try:
            return self._address(physical_id, "ipaddr", "-ip", "-g")
        except UnreadableError as no_ipv4:
            if no_ipv4.cause != NOT_SET:
                raise
            try:
                return self._address(physical_id, "ipv6_address", "-ip", "-inet6", "-g")
            except UnreadableError as no_ipv6:
                if no_ipv6.cause != FAILED:
                    raise no_ipv4 from None
                raise UnreadableError(
                    f"no IPv4 address is set, and {no_ipv6.reason}",
                    f"If it should have one, run: hccn_tool -i {physical_id} -ip -s address ADDRESS netmask MASK",
                ) from None

    def vnic_address(self, physical_id: int) -> str:
        return self._address(physical_id, "vnic ipaddr", "-vnic", "-g")

    def port_setting(self, physical_id: int, name: str) -> str:
        read = partial(hccn_tool.read_with, partial(parse_setting, name))
        return self.hccn_tool(physical_id, query_arguments(name), read)

    def set_port(self, physical_id: int, name: str, value: str) -> None:
        self.hccn_tool(physical_id, set_arguments(name, value), hccn_tool.read_set_reply)

    def hccn_tool(self, physical_id: int, arguments: Sequence[str], interpret: Callable[[Reply], T]) -> T:
        """Run `hccn_tool -i N` with these arguments, and return what `interpret` makes of the reply."""
        return self._ask((self._path("hccn_tool"), "-i", str(physical_id), *arguments), interpret, physical_id)

    def forget(self, physical_id: int, arguments: Sequence[str]) -> None:
        """Make the next `hccn_tool` with these arguments really run. Only ReadingTools remembers answers."""

    def ask_npu_smi(self, parse: Callable[[str], T], *arguments: object, npu: int | None = None) -> T:
        """Run `npu-smi info` with these arguments. `npu` is the physical id that they ask about, if any."""
        argv = (self._path("npu-smi"), "info", *map(str, arguments))
        return self._ask(argv, lambda reply: npu_smi.interpret(reply, parse), npu)

    def _ask(self, argv: tuple[str, ...], interpret: Callable[[Reply], T], npu: int | None) -> T:
        host = self._host.allowing(_HCCS_PING_S) if "-hccs_ping" in argv else self._host
        only_reads = argv[1] == "info" or "-g" in argv
        return host.query(argv, interpret) if only_reads else host.ask(argv, interpret)

    def _address(self, physical_id: int, key: str, *arguments: str) -> str:
        return self.hccn_tool(physical_id, arguments, lambda reply: hccn_tool.read_address(reply, key))

    def _path(self, name: str) -> str:
        path = self._paths[name]
        if path is None:
            raise UnreadableError(
                f"{name} is not in {self._directory}, /usr/local/bin, /usr/local/sbin or on PATH",
                "Install the Ascend driver, or mount the tool into the container.",
            )
        return path


class ReadingTools(Tools):
    """For one pass that only reads. It runs no query twice, and a tool that hung is not asked about that NPU again.

    All NPUs are asked at once, so a hung tool costs the pass one time-out.
    """

    def __init__(self, host: Host, installation: Installation) -> None:
        super().__init__(host, installation)
        self._replies: dict[tuple[str, ...], Reply] = {}
        self._hung: dict[tuple[str, int | None], HungError] = {}
        self._hung_queries: dict[tuple[str, ...], HungError] = {}
        self._locks: dict[tuple[str, ...], threading.Lock] = {}

    def forget(self, physical_id: int, arguments: Sequence[str]) -> None:
        self._replies.pop((self._path("hccn_tool"), "-i", str(physical_id), *arguments), None)

    def _ask(self, argv: tuple[str, ...], interpret: Callable[[Reply], T], npu: int | None) -> T:
        # Both dies of a card ask about the card. The second waits for the answer to the first.
        with self._locks.setdefault(argv, threading.Lock()):
            return self._ask_once(argv, interpret, npu)

    def _ask_once(self, argv: tuple[str, ...], interpret: Callable[[Reply], T], npu: int | None) -> T:
        def keep(reply: Reply) -> T:
            answer = interpret(reply)
            self._replies[argv] = reply
            return answer

        if argv in self._replies:
            return interpret(self._replies[argv])
        hung = self._hung.get((argv[0], npu)) or self._hung_queries.get(argv)
        if hung:
            self._hung[argv[0], npu] = hung
            raise HungError(hung.reason, hung.fix)
        try:
            return super()._ask(argv, keep, npu)
        except HungError as error:
            self._hung[argv[0], npu] = self._hung_queries[argv] = error
            raise


def tool_arguments() -> dict[str, dict[str, Any]]:
    """The options of every module that runs the tools."""
    return {"root": {"type": "path", "default": "/"}, "timeout": {"type": "float", "default": 30}}


def facts_arguments() -> dict[str, dict[str, Any]]:
    """The options of every module that gathers facts."""
    return {
        "subsets": {"type": "list", "elements": "str", "choices": ["all", *SUBSETS], "default": ["all"]},
        **tool_arguments(),
        "host_ip": {"type": "str"},
    }


def failures(facts: Facts) -> list[str]:
    """One line for each thing that went wrong, however many facts it left unknown."""
    facts_by_failure: dict[str, list[str]] = {}
    for entry in facts.unknown:
        if entry.cause == FAILED:
            facts_by_failure.setdefault(f"{entry.reason}. {entry.fix}".rstrip(), []).append(entry.fact)
    return [f"Could not read {', '.join(names)}: {text}" for text, names in facts_by_failure.items()]
