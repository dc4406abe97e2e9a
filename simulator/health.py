"""What the tools say of each NPU's health, and the faults that a description can put there."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from .description import Server, SimulatorError
from .ports import STATE

# The NPUs' clock stands still, so that a test gets the same text every time.
_NOW = datetime(2026, 3, 16, 12)
_UPTIME_S = 20 * 86400
# From the start of a server until its links first come up.
_DRIVER_LOAD_S = 90
_LINK_HISTORY = ("flaps", "uptime", "boot_drops")
_COUNTERS = (
    "mac_rx_total_pkt_num mac_rx_bad_pkt_num mac_rx_fcs_err_pkt_num mac_rx_pfc_pkt_num roce_rx_cnp_pkt_num "
    "roce_rx_err_pkt_num roce_tx_err_pkt_num roce_out_of_order_num roce_new_pkt_rty_num "
    "cw_uncorrect_cnt pcs_err_cnt cw_total_correct_bit"
)
# The variables of tools/*.sh that a description may set. The scripts hold the healthy values.
_READINGS = (
    f"{_COUNTERS} tx_power rx_power snr temperature rx_los rx_los_latched module_serial flaps uptime boot_drops "
    "ecc_single ecc_double ecc_double_total isolated_pages pending_pages hccs_status hccs_lanes hccs_errors "
    "pcie_errors sio_errors fault_codes serial board_id chip_board_id main_board_id compatibility "
    "pcie_width pcie_speed memory_used_mb hccs_ping_s"
).split()


def health_files(server: Server) -> dict[str, str]:
    """One file that maps cards and chips to NPUs, and one of shell assignments for each NPU that has `readings`."""
    lines = [f"layout={server.hardware.layout} product={server.hardware.name} number={server.number}"]
    if not server.has_hccs:
        # Such a product answers -t hccs too, with values that mean nothing.
        lines.append("hccs_lanes='0 0 0 0 0 0 0' chip_board_id=0x37")
    lines.append('case "$card ${chip:-0}" in')
    for chip in server.chips:
        health = shlex.quote(server.health.get(chip.physical_id, "OK"))
        lines.append(f"'{chip.card_id} {chip.chip_id}') id={chip.physical_id} health={health} ;;")
    files = {f"{STATE}/chips": "\n".join([*lines, "esac"])}
    for npu, readings in server.readings.items():
        files[f"{STATE}/readings/{npu}"] = _assignments(readings)
        if "uptime" in readings:
            files["proc/uptime"] = f"{readings['uptime'] + _DRIVER_LOAD_S}.00 0.00"
    if server.lacks:
        files[f"{STATE}/lacks"] = " ".join(server.lacks)
    return files


def change_readings(root: Path, npu: int, **readings: Any) -> None:
    """Change what the tools say of an NPU from now on, as when a counter grows."""
    (root / STATE / "readings").mkdir(exist_ok=True)
    with (root / STATE / "readings" / str(npu)).open("a") as file:
        print(_assignments(readings), file=file)


def _assignments(readings: Mapping[str, Any]) -> str:
    lines = []
    for name, value in readings.items():
        if name not in _READINGS:
            raise SimulatorError(f"The reading {name!r} is unknown. Use: {', '.join(_READINGS)}.")
        if name not in _LINK_HISTORY:
            text = " ".join(map(str, value)) if isinstance(value, list) else str(value)
            lines.append(f"{name}={shlex.quote(text)}")
    history = {name: readings[name] for name in _LINK_HISTORY if name in readings}
    if history:
        lines.append(_link_history(**history))
    return "\n".join(lines)


def _link_history(flaps: Sequence[Sequence[int]] = (), uptime: int = _UPTIME_S, boot_drops: int = 1) -> str:
    """The count of drops, and the last ten changes, newest first.

    A flap is how many seconds ago the link went down, and for how long. At boot a link drops once by itself, and once
    more for each saved setting of PFC or priorities.
    """
    drops = [(uptime - 15 * number, 1 if number == 1 else 5) for number in range(1, boot_drops + 1)]
    drops += [(age, length) for age, length in flaps]
    changes = [(uptime, "UP")]
    for age, length in sorted(drops, reverse=True):
        changes += [(age, "DOWN"), (age - length, "UP")]
    lines = [f"{(_NOW - timedelta(seconds=age)).ctime()}    LINK {state}" for age, state in reversed(changes)]
    return f"downs={len(drops)} records={shlex.quote(','.join(lines[:10]))}"
