"""Renders what `npu-smi` prints on a server."""

from __future__ import annotations

from itertools import groupby

from .description import Server
from .hardware import Chip

_BAD_ARGUMENT = 215
_IDLE_MB = 3133
_LEGEND = """
Legend:

  X    = Self
  SYS  = Path traversing PCIe and NUMA nodes. Nodes are connected through SMP, such as QPI, UPI.
  NA   = Unknown relationship."""


def replies(server: Server) -> dict[str, tuple[int, str]]:
    """The exit status and output for each argument line that the server answers."""
    answers = {"info": (0, _overview(server)), "info -m": (0, _map(server)), "info -t topo": (0, _topology(server))}
    for logic_id, chip in enumerate(server.chips):
        answers[f"info -t phyid-remap -p {chip.physical_id}"] = (0, _remap(server, chip, logic_id))
        card = f"info -t spod-info -i {chip.card_id}"
        if server.hardware.layout == "a3":
            answers[card] = (_BAD_ARGUMENT, "Must input parameter of chip id.")
            answers[f"{card} -c {chip.chip_id}"] = (0, _pod_place(server, chip))
        else:
            answers[card] = answers[f"{card} -c {chip.chip_id}"] = (0, _unsupported("spod-info"))
        if server.hardware.layout == "950":
            answers[f"{card} -c 0"] = (_BAD_ARGUMENT, "This device does not support input parameter of -c.")
    return answers


def _unsupported(query: str) -> str:
    return f"This device does not support querying {query}."


def _cards(server: Server) -> list[tuple[int, list[Chip]]]:
    return [(card, list(chips)) for card, chips in groupby(server.chips, lambda chip: chip.card_id)]


def _map(server: Server) -> str:
    hardware = server.hardware
    columns = {
        "a3": ("NPU ID", "Chip ID", "Chip Logic ID", "Chip Phy-ID", "Chip Name"),
        "950": ("NPU ID", "Slot ID", "Chip ID", "Chip Phy-ID", "Chip Name"),
    }.get(hardware.layout, ("NPU ID", "Chip ID", "Chip Logic ID", "Chip Name"))
    rows: list[dict[str, object]] = [{column: column for column in columns}]
    rows += [{"NPU ID": -1, "Chip ID": 0, "Chip Name": "Mcu"} for _card in server.dead_cards]
    for card, chips in _cards(server):
        for chip in chips:
            ids = {"Chip ID": chip.chip_id, "Chip Logic ID": server.chips.index(chip), "Chip Phy-ID": chip.physical_id}
            rows.append({"NPU ID": card, "Slot ID": card + 1, **ids, "Chip Name": hardware.map_name})
        if hardware.has_mcu:
            rows.append({"NPU ID": card, "Chip ID": chips[-1].chip_id + 1, "Chip Name": "Mcu"})
    return "\n".join("\t" + "".join(f"{row.get(column, '-')!s:<31}" for column in columns).rstrip() for row in rows)


def _overview(server: Server) -> str:
    layout, driver = server.hardware.layout, server.hardware.driver
    widths = {"310": (31, 17, 54), "950": (27, 15, 53)}.get(layout, (27, 15, 52))
    inner = sum(widths) + 2

    def rule(sign: str) -> str:
        return "+" + "+".join(sign * width for width in widths) + "+"

    def row(*cells: str) -> str:
        return "|" + "|".join(f" {cell}".ljust(width) for cell, width in zip(cells, widths)) + "|"

    lines = ["+" + "-" * inner + "+", "|" + f" npu-smi {driver:<25}Version: {driver}".ljust(inner) + "|", rule("-")]
    lines += [*(row(*cells) for cells in _headers(layout)), rule("=")]
    for _card, chips in _cards(server):
        for chip in chips:
            between = rule("-") if layout == "310" else "+" + "-" * inner + "+"
            lines += [*(row(*cells) for cells in _chip_rows(server, chip)), rule("=") if chip == chips[-1] else between]
    if not server.hardware.has_process_table:
        return "\n".join(lines)
    first = "NPU ID" if layout == "950" else "NPU     Chip"
    lines += [rule("-"), row(first, "Process id", f"{'Process name':<25}| Process memory(MB)"), rule("=")]
    for card, chips in _cards(server):
        busy = [
            row(
                str(card) if layout == "950" else f"{card:<8}{chip.chip_id}",
                str(process["pid"]),
                f"{process['name'][:15]:<25}| {process['memory_mb']}",
            )
            for chip in chips
            for process in server.processes.get(chip.physical_id, [])[:8]
        ]
        lines += [*(busy or ["|" + f" No running processes found in NPU {card}".ljust(inner) + "|"]), rule("=")]
    return "\n".join(lines)


def _headers(layout: str) -> list[tuple[str, str, str]]:
    if layout == "310":
        return [
            ("NPU     Name", "Health", "Power(W)     Temp(C)           Hugepages-Usage(page)"),
            ("Chip    Device", "Bus-Id", "AICore(%)    Memory-Usage(MB)"),
        ]
    upper, lower, load = {
        "910": ("NPU   Name", "Chip", "AICore(%)"),
        "a3": ("NPU   Name", "Chip  Phy-ID", "AICore(%)"),
        "950": ("NPU ID | Name", "       |", "NPU Util(%)"),
    }[layout]
    return [
        (upper, "Health", "Power(W)    Temp(C)           Hugepages-Usage(page)"),
        (lower, "Bus-Id", f"{load:<12}Memory-Usage(MB)  HBM-Usage(MB)"),
    ]


def _chip_rows(server: Server, chip: Chip) -> list[tuple[str, str, str]]:
    hardware = server.hardware
    health, bus_id = server.health.get(chip.physical_id, "OK"), (chip.bus_id or "NA").upper()
    used = _IDLE_MB + sum(process["memory_mb"] for process in server.processes.get(chip.physical_id, []))
    # The blank before the slash goes when the number fills its field.
    usage = f"{used:<5}/ {hardware.memory_mb}"
    if hardware.layout == "310":
        return [
            (f"{chip.card_id:<8}{hardware.name}", health, f"{'NA':<13}{51:<18}0     / 0"),
            (f"{chip.chip_id:<8}{chip.physical_id}", bus_id, f"{0:<13}{usage}"),
        ]
    upper, lower = {
        "910": (f"{chip.card_id:<6}{hardware.name}", "0"),
        "a3": (f"{chip.card_id:<6}{hardware.name}", f"{chip.chip_id:<6}{chip.physical_id}"),
        "950": (f"{chip.card_id:<7}| {hardware.name}", "       |"),
    }[hardware.layout]
    return [
        (upper, health, f"{'-' if chip.chip_id else '162.8':<12}{37:<18}0    / 0"),
        (lower, bus_id, f"{0:<12}{'0    / 0':<18}{usage}"),
    ]


def _topology(server: Server) -> str:
    hardware = server.hardware
    if hardware.layout == "310":
        return _unsupported("topo")
    # On ARM, an A3's chips have no single nearest node, and the column is left out.
    a3 = hardware.layout == "a3"
    labels = [f"Phy-ID{chip.physical_id}" if a3 else f"NPU{chip.card_id}" for chip in server.chips]
    lines = ["\t   " + "".join(f"{label:<11}" for label in labels) + ("" if a3 else "CPU Affinity")]
    for label, one in zip(labels, server.chips):
        cells = [label, *(hardware.link(one, other) for other in server.chips)]
        lines.append("".join(f"{cell:<11}" for cell in cells) + ("" if a3 else hardware.node_cpus[one.numa_node]))
    return "\n".join([*map(str.rstrip, lines), _LEGEND])


def _remap(server: Server, chip: Chip, logic_id: int) -> str:
    if server.hardware.layout == "950":
        values = {"Chip Phy-ID": chip.physical_id, "NPU ID": chip.card_id, "Slot ID": chip.card_id + 1}
    else:
        values = {"Chip Physical ID": chip.physical_id, "Chip Logic ID": logic_id, "NPU ID": chip.card_id}
    return "\n".join(f"\t{key:<30}:{value}" for key, value in {**values, "Chip ID": chip.chip_id}.items())


def _pod_place(server: Server, chip: Chip) -> str:
    values = {
        "SDID": server.sdid(chip),
        "Super Pod Size": 384,
        "Super Pod ID": server.super_pod or 0,
        "Server Index": server.server_index,
    }
    return "\n".join(f"\t{key:<30} : {value}" for key, value in values.items())
