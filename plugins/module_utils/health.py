"""Reads the health of a server's NPUs: optics, link history, error counters, HCCS, PCIe and fault codes.

Every query only reads, so all are safe beside a running job.
"""

from __future__ import annotations

import contextlib
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, Callable, Collection, Iterable, Mapping, TypeVar

from . import hccn_tool
from . import health_output as output
from .errors import UNSUPPORTED, UnreadableError
from .facts import GENERATIONS, ROCE_GENERATIONS, Device, Facts
from .host import Host
from .network.link_drops import OwnDrops, read_own_drops
from .tools import Tools

T = TypeVar("T")

# The part of "link down count" that our own settings caused.
OWN_DROPS = "link down count of our changes"
# These count traffic. They are read only because a fall in them shows that the others were reset.
_TRAFFIC = ("mac_rx_total_pkt_num", "cw_total_cnt", "trans_total_bit", "cw_total_correct_bit", "link up count")
CABLE_COUNTERS = ("mac_rx_fcs_err_pkt_num", "mac_rx_bad_pkt_num")
PATH_COUNTERS = ("roce_new_pkt_rty_num", "roce_out_of_order_num", "roce_rx_err_pkt_num", "roce_tx_err_pkt_num")
FEC_COUNTERS = ("cw_uncorrect_cnt", "pcs_err_cnt")
# They may grow by this much on a healthy link.
MOST_FEC_ERRORS = 10
_BUS_COUNTERS = ("TX Error Count", "RX Error Count", "Lcrc Error Count", "Ecrc Error Count")
# The chips' board ids of the A2 products without HCCS: the Atlas 300T and 300I cards, and one Atlas 800I.
_BOARDS_WITHOUT_HCCS = ("0x10", "0x11", "0x12", "0x13", "0x28", "0x29", "0x37")
_X86_A3_MAIN_BOARD = "0x15"

# Each query, with the generations that have it.
QUERIES = {
    "fault_codes": GENERATIONS,
    "board": GENERATIONS,
    "ecc": GENERATIONS,
    "hccs": ("a2", "a3"),
    "pcie_counters": ("a2", "a3", "950"),
    "sio": ("a3", "950"),
    "optics": ROCE_GENERATIONS,
    "link_history": ROCE_GENERATIONS,
    "port_counters": ROCE_GENERATIONS,
    "fec": ("a2", "a3"),
    "pcie_link": ("310", "310p", "910a", "a2", "a3", "950"),
}
PORT_COUNTER_QUERIES = ("link_history", "port_counters", "fec")


@dataclass(frozen=True)
class PcieLink:
    """`speed` is in GT/s, and None where an old kernel has no name for it."""

    width: int
    max_width: int
    speed: float | None


@dataclass(frozen=True)
class Unread:
    """Why a query has no answer. `cause` is FAILED, or UNSUPPORTED where the driver or the board lacks the query."""

    cause: str
    reason: str
    fix: str = ""
    hung: bool = False


@dataclass
class NpuHealth:
    """The answers for one NPU. `counters` is by query and name. A query that was asked in vain is in `unread`.

    `own_drops` holds the ages of the drops in `link_history` that our own settings caused.
    """

    fault_codes: dict[str, str] | None = None
    board: output.Board | None = None
    hccs: output.Hccs | None = None
    optics: output.Optics | None = None
    link_history: output.LinkHistory | None = None
    pcie_link: PcieLink | None = None
    counters: dict[str, dict[str, int]] = field(default_factory=dict)
    unread: dict[str, Unread] = field(default_factory=dict)
    own_drops: list[int] = field(default_factory=list)

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> NpuHealth:
        """The reverse of `dataclasses.asdict`, but sequences stay lists."""
        health = cls(plain["fault_codes"], counters=plain["counters"], own_drops=plain.get("own_drops", []))
        for name, kind in _ANSWER_TYPES.items():
            if plain[name]:
                setattr(health, name, kind(**plain[name]))
        health.unread = {query: Unread(**why) for query, why in plain["unread"].items()}
        return health


_ANSWER_TYPES = {
    "board": output.Board,
    "hccs": output.Hccs,
    "optics": output.Optics,
    "link_history": output.LinkHistory,
    "pcie_link": PcieLink,
}


def read_health(
    host: Host, tools: Tools, facts: Facts, queries: Collection[str] = tuple(QUERIES)
) -> dict[int, NpuHealth]:
    """Ask all NPUs at once, and return their answers by physical id. It never raises for a query."""
    asked = [query for query in QUERIES if query in queries and facts.generation in QUERIES[query]]
    devices = {}
    for device in facts.devices:
        if device.physical_id is not None and device.card_id is not None:
            devices[device.physical_id] = device

    own_drops = read_own_drops(host) if "link_history" in asked else {}

    def read_npu(npu: int) -> NpuHealth:
        return _NpuReader(host, tools, facts, npu, devices[npu], own_drops.get(npu, OwnDrops())).read(asked)

    with ThreadPoolExecutor(max(len(devices), 1)) as pool:
        return dict(zip(devices, pool.map(read_npu, devices)))


def health_as_plain(health: Mapping[int, NpuHealth]) -> dict[str, Any]:
    return {str(npu): asdict(answers) for npu, answers in health.items()}


def counters_that_grew(
    before: Mapping[str, Mapping[str, int]], after: Mapping[str, Mapping[str, int]]
) -> dict[str, int]:
    """By how much each error counter of one NPU grew. Both readings are by query and name, and may leave out zeros.

    A query is skipped if a reading lacks it, or if it was reset.
    """
    grown = {}
    for query, counters in after.items():
        if query not in before or was_reset(before[query], counters):
            continue
        for name, count in counters.items():
            if name not in (*_TRAFFIC, OWN_DROPS) and count > before[query].get(name, 0):
                grown[name] = count - before[query].get(name, 0)
    return grown


def was_reset(before: Mapping[str, int], after: Mapping[str, int]) -> bool:
    """Whether one query's counters started again between two readings: any of them fell."""
    return any(after.get(name, 0) < count for name, count in before.items())


def server_serial(host: Host) -> str | None:
    """The serial number in the server's firmware. Only root can read it."""
    return output.real_serial(host.read("/sys/class/dmi/id/product_serial"))


def boot_id(host: Host) -> str | None:
    return (host.read("/proc/sys/kernel/random/boot_id") or "").strip() or None


def uptime_s(host: Host) -> int | None:
    seconds = re.match("[0-9]{1,12}", host.read("/proc/uptime") or "")
    return int(seconds[0]) if seconds else None


class _NpuReader:
    """Asks one NPU. The queries run one after the other, because a device answers "busy" to two at once."""

    def __init__(self, host: Host, tools: Tools, facts: Facts, npu: int, device: Device, own_drops: OwnDrops) -> None:
        self._host = host
        self._tools = tools
        self._facts = facts
        self._npu = npu
        self._own_drops = own_drops
        self._bus_id = device.bus_id
        self._card = ("-i", device.card_id)
        # The 950 has no chip level, and refuses -c.
        self._chip = self._card if facts.generation == "950" else (*self._card, "-c", device.chip_id)
        self._health = NpuHealth()

    def read(self, queries: Iterable[str]) -> NpuHealth:
        for query in queries:
            try:
                getattr(self, f"_{query}")()
            except UnreadableError as error:
                self._health.unread[query] = Unread(error.cause, error.reason, error.fix, error.hung)
        return self._health

    def _fault_codes(self) -> None:
        self._health.fault_codes = self._npu_smi("health", output.parse_fault_codes)

    def _board(self) -> None:
        self._health.board = self._tools.ask_npu_smi(output.parse_board, "-t", "board", *self._card, npu=self._npu)

    def _ecc(self) -> None:
        self._health.counters["ecc"] = self._npu_smi("ecc", output.parse_ecc)

    def _hccs(self) -> None:
        if not self._has_hccs():
            return
        hccs = self._health.hccs = self._npu_smi("hccs", output.parse_hccs)
        if hccs.errors:
            counters = {f"hccs error count of link {link}": count for link, count in enumerate(hccs.errors, 1)}
            self._health.counters["hccs"] = counters

    def _has_hccs(self) -> bool:
        """A product without HCCS answers `-t hccs` too, with values that mean nothing. So the values cannot tell."""
        links = self._facts.links
        if self._facts.generation == "a3" or (links and any("HCCS" in row for row in links.matrix)):
            return True
        if self._npu_smi("board", output.parse_board).board_id in _BOARDS_WITHOUT_HCCS:
            return False
        reason = "neither npu-smi info -t topo nor the board id shows whether this product has HCCS"
        raise UnreadableError(reason, cause=UNSUPPORTED)

    def _pcie_counters(self) -> None:
        try:
            counters = self._npu_smi("pcie-err", partial(output.parse_counters, _BUS_COUNTERS))
        except UnreadableError as error:
            # Only an A3 or a 950 that the host reaches over PCIe has them. An Arm A3 does not, and lacks nothing.
            board = self._health.board
            must_have = self._facts.generation == "a2" or (board and board.main_board_id == _X86_A3_MAIN_BOARD)
            if "does not support querying" in error.reason and not must_have:
                return
            raise
        self._health.counters["pcie_counters"] = {f"PCIe {name}": count for name, count in counters.items()}

    def _sio(self) -> None:
        counters = self._npu_smi("sio-info", partial(output.parse_counters, _BUS_COUNTERS))
        self._health.counters["sio"] = {f"SIO {name}": count for name, count in counters.items()}

    def _optics(self) -> None:
        first = self._health.optics = self._hccn_tool("-optical", output.parse_optics)
        if not first.flags:
            return
        # A module may keep a flag from an earlier event until it is read. If the second read fails, the first stands.
        with contextlib.suppress(UnreadableError):
            self._tools.forget(self._npu, ("-optical", "-g"))
            second = self._hccn_tool("-optical", output.parse_optics)
            self._health.optics = replace(first, flags=tuple(flag for flag in first.flags if flag in second.flags))

    def _link_history(self) -> None:
        history = self._health.link_history = self._hccn_tool("-link_stat", output.parse_link_history)
        self._health.counters["link_history"] = {"link up count": history.ups, "link down count": history.downs}
        if self._own_drops.count:
            self._health.counters["link_history"][OWN_DROPS] = self._own_drops.count
            self._health.own_drops = [history.now - time for time in self._own_drops.times]

    def _port_counters(self) -> None:
        parse = partial(output.parse_counters, (*CABLE_COUNTERS, *PATH_COUNTERS, *_TRAFFIC))
        self._health.counters["port_counters"] = self._hccn_tool("-stat", parse)

    def _fec(self) -> None:
        parse = partial(output.parse_counters, (*FEC_COUNTERS, *_TRAFFIC))
        self._health.counters["fec"] = self._hccn_tool("-stat_extra", parse)

    def _pcie_link(self) -> None:
        width, max_width, speed = (
            self._host.read(f"/sys/bus/pci/devices/{self._bus_id}/{name}") or ""
            for name in ("current_link_width", "max_link_width", "current_link_speed")
        )
        # A device without a real PCIe link shows 0, or all bits set.
        if not all(re.fullmatch(r"(1|2|4|8|12|16|32)\n?", text) for text in (width, max_width)):
            raise UnreadableError("the kernel shows no PCIe link for the NPU", cause=UNSUPPORTED)
        rate = re.match(r"([0-9]{1,3}(?:\.[0-9])?) GT/s", speed)
        self._health.pcie_link = PcieLink(int(width), int(max_width), float(rate[1]) if rate else None)

    def _npu_smi(self, kind: str, parse: Callable[[str], T]) -> T:
        return self._tools.ask_npu_smi(parse, "-t", kind, *self._chip, npu=self._npu)

    def _hccn_tool(self, option: str, parse: Callable[[str], T]) -> T:
        return self._tools.hccn_tool(self._npu, (option, "-g"), partial(hccn_tool.read_query, parse))
