"""Reads what `hccn_tool` and `npu-smi` print about health. Each parser raises ValueError for any other text."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import datetime

_COUNT = re.compile("[0-9]{1,20}")
_READING = re.compile(r"(-?[0-9]{1,9}(?:\.[0-9]{1,9})?) *(?:mW|mV|dB|C)")
_LANE = re.compile("(Tx Power|Rx Power|Host SNR|Media SNR)(?: Lane)?([0-9])")
_LIMITS = {"Tx Power": "TxPower", "Rx Power": "RxPower", "temperature": "Temp", "Vcc": "Vcc"}
_FLAGS = {
    "Tx Los Flag": "Tx loss of signal",
    "Rx Los Flag": "Rx loss of signal",
    "Tx LoL Flag": "Tx loss of lock",
    "Rx LoL Flag": "Rx loss of lock",
}
_RAISED = re.compile("0x0*[1-9a-f][0-9a-f]*")
_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()
_TIME = r"\w{3} (\w{3}) +([0-9]{1,2}) ([0-9]{2}):([0-9]{2}):([0-9]{2}) ([0-9]{4})"
_ECC_KEY = re.compile("(HBM |DDR )?(Single|Double)[ -][Bb]it .*(Count|Cnt)")
_PLACEHOLDERS = ("", "na", "n/a", "none", "0", "not specified", "default string", "to be filled by o.e.m.")


@dataclass(frozen=True)
class Optics:
    """An optical module. `readings` holds (quantity, lane, value), and `limits` its own [low, high] by quantity.

    The lane of a temperature or a voltage is None. `flags` names those that are raised.
    """

    present: bool
    serial: str | None
    readings: tuple[tuple[str, int | None, float], ...]
    limits: dict[str, list[float]]
    flags: tuple[str, ...]
    low_power: bool


@dataclass(frozen=True)
class LinkHistory:
    """`changes` holds the last ten at most, oldest first: how many seconds ago, and whether the link came up.

    `now` is the NPU's own clock, in seconds.
    """

    ups: int
    downs: int
    changes: tuple[tuple[int, bool], ...]
    now: int = 0


@dataclass(frozen=True)
class Hccs:
    """The tuples have a value for each link. A link's speed follows from its lanes."""

    ok: bool
    lanes: tuple[int, ...]
    errors: tuple[int, ...]


@dataclass(frozen=True)
class Board:
    """`compatibility` is the driver's verdict on the firmware: OK, NOK, UNKNOWN or NOT SUPPORT."""

    serial: str | None
    board_id: str
    compatibility: str | None
    main_board_id: str | None = None


def parse_optics(text: str) -> Optics:
    """`-optical -g`. What reads NA, `not supported` or `get failed` is left out."""
    values = _key_values(text)
    if values.get("present") not in ("present", "not present"):
        raise ValueError("it does not say whether a module is present")
    numbers = {}
    for key, value in values.items():
        number = _READING.fullmatch(value)
        if number:
            numbers[key] = float(number[1])

    readings: list[tuple[str, int | None, float]] = []
    for key, reading in numbers.items():
        lane = _LANE.fullmatch(key)
        if lane:
            readings.append((lane[1], int(lane[2]), reading))
        elif key in ("temperature", "Vcc"):
            readings.append((key, None, reading))
    limits = {}
    for quantity, stem in _LIMITS.items():
        low, high = numbers.get(f"{stem} Low Thres"), numbers.get(f"{stem} High Thres")
        if low is not None and high is not None and low < high:
            limits[quantity] = [low, high]
    return Optics(
        present=values["present"] == "present",
        serial=real_serial(values.get("vendor serial number")),
        readings=tuple(readings),
        limits=limits,
        flags=tuple(words for key, words in _FLAGS.items() if _RAISED.fullmatch(values.get(key, ""))),
        low_power=values.get("high power enable reg") == "not enabled",
    )


def parse_link_history(text: str) -> LinkHistory:
    """`-link_stat -g`. Ages come from the printed current time, since the NPU has a clock of its own."""
    now = re.search(f"current time *: {_TIME}", text)
    counts = dict(re.findall("link (up|down) count *: ([0-9]{1,20})", text))
    if not now or "up" not in counts:
        raise ValueError("no link statistics")
    changes = []
    for record in re.finditer(f"{_TIME} +LINK (UP|DOWN)", text):
        changes.append((int((_time(now) - _time(record)).total_seconds()), record[7] == "UP"))
    ups = int(counts["up"])
    # Driver 23.0 counts only the ups, and each but the first follows a down.
    downs = int(counts.get("down", max(ups - 1, 0)))
    clock = int((_time(now) - datetime(1970, 1, 1)).total_seconds())
    return LinkHistory(ups, downs, tuple(reversed(changes[:10])), clock)


def parse_counters(names: tuple[str, ...], text: str) -> dict[str, int]:
    """Those of `names` that are in lines of `name : number`. An old driver has fewer."""
    values = _key_values(text)
    counters = {name: int(values[name]) for name in names if _COUNT.fullmatch(values.get(name, ""))}
    if not counters:
        raise ValueError("no counter")
    return counters


def parse_ecc(text: str) -> dict[str, int]:
    """`info -t ecc`, for one chip."""
    return parse_counters(tuple(filter(_ECC_KEY.fullmatch, _key_values(text))), text)


def parse_hccs(text: str) -> Hccs:
    """`info -t hccs`."""
    values = _key_values(text)
    status = values.get("hccs health status")
    lanes = _list(values.get("hccs lane mode", ""))
    if status not in ("OK", "NOK") or not lanes:
        raise ValueError("no HCCS status")
    return Hccs(status == "OK", lanes, _list(values.get("hccs error count", "")))


def parse_fault_codes(text: str) -> dict[str, str]:
    """`info -t health`, for one chip: each code, with the tool's own words for it if it has any."""
    listed = _key_values(text).get("Error Code")
    if listed == "NA":
        return {}
    codes = (listed or "").upper().split()
    if not codes or not all(re.fullmatch("[0-9A-F]{4,8}", code) for code in codes):
        raise ValueError("no error code")
    # Each code's text starts after a colon: the first on the line of the key, and the others under an empty key.
    texts = re.split(r"(?m)^[ \t]*:", text.partition("Error Information")[2])[1:]
    if len(texts) != len(codes):
        texts = [""] * len(codes)
    return {code: " ".join(words.split())[:200].rstrip(".") for code, words in zip(codes, texts)}


def parse_board(text: str) -> Board:
    """`info -t board`, for a card or a chip. The two have different board ids."""
    values = _key_values(text)
    if "Board ID" not in values:
        raise ValueError("no board id")
    serial = real_serial(values.get("Serial Number"))
    return Board(serial, values["Board ID"].lower(), values.get("Compatibility"), values.get("Main Board ID"))


def real_serial(text: str | None) -> str | None:
    """A serial number, or None for what firmware shows when it has none."""
    serial = (text or "").strip()
    return None if serial.lower() in _PLACEHOLDERS else serial[:100]


def _key_values(text: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for line in text.splitlines():
        key, _colon, value = line.partition(":")
        values.setdefault(key.strip(), value.strip())
    return values


def _list(text: str) -> tuple[int, ...]:
    words = text.strip("[]").split()
    if not all(map(_COUNT.fullmatch, words)):
        raise ValueError("a list holds more than numbers")
    return tuple(map(int, words))


def _time(match: re.Match[str]) -> datetime:
    # Not strptime: the tool's month names are English in every locale.
    day, hour, minute, second, year = map(int, match.groups()[1:6])
    return datetime(year, _MONTHS.index(match[1]) + 1, day, hour, minute, second)
