"""The earlier reports: a bounded directory of them, and the newest one that can be read.

No check depends on them. Without one, nothing is new or fixed, and no counter has grown.
"""

from __future__ import annotations

import contextlib
import json
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...module_utils.facts import FORMAT
from ..findings import ERROR, WARNING
from .report import JSON_NAME, format_time

# No job's directory can have this name.
HISTORY_NAME = "report.history"
KEPT_REPORTS = 30
KEPT_BYTES = 256 << 20
_ENTRY = re.compile(r"([0-9]{6,12})-[0-9]{8}T[0-9]{6}Z\.json")
_TIME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:]{8}Z")


@dataclass(frozen=True)
class Previous:
    """What is known from the last report, with what that one carried over from those before it.

    Each finding has `last_seen`, and `all_pairs` if it came from such pings. Each of `servers` has its own `time`.
    """

    time: str
    findings: list[dict[str, Any]]
    waived: list[dict[str, Any]]
    servers: list[dict[str, Any]]

    def as_report(self) -> dict[str, Any]:
        return {"time": self.time, "servers": self.servers}


def archive_report(directory: str) -> None:
    """Moves report.json into the history unread, so that a damaged one is kept too. Raises OSError."""
    report = Path(directory, JSON_NAME)
    if not report.is_file():
        return
    history = Path(directory, HISTORY_NAME)
    history.mkdir(exist_ok=True)
    # The number gives the order, since a clock can be set back.
    number = max((number for number, _path in _entries(directory)), default=0) + 1
    # Another check may move or remove the same files.
    with contextlib.suppress(FileNotFoundError):
        written = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(report.stat().st_mtime))
        report.rename(history / f"{number:06d}-{written}.json")
        size = 0
        for count, (_number, path) in enumerate(_entries(directory), 1):
            size += path.stat().st_size
            if count > KEPT_REPORTS or (size > KEPT_BYTES and count > 2):
                path.unlink()


def read_previous(directory: str) -> tuple[Previous | None, list[str]]:
    """The newest report that can be read, and the newer files that cannot."""
    skipped: list[str] = []
    for path in (Path(directory, JSON_NAME), *(path for _number, path in _entries(directory))):
        try:
            if path.is_file():
                return _read(path), skipped
        except (OSError, ValueError, RecursionError):
            skipped.append(str(path))
    return None, skipped


def _entries(directory: str) -> list[tuple[int, Path]]:
    """Our files in the history, each with its number. The newest comes first."""
    entries = []
    with contextlib.suppress(OSError):
        for path in Path(directory, HISTORY_NAME).iterdir():
            match = _ENTRY.fullmatch(path.name)
            if match and path.is_file():
                entries.append((int(match[1]), path))
    return sorted(entries, reverse=True)


def _read(path: Path) -> Previous:
    _require(path.stat().st_size <= KEPT_BYTES)
    report = json.loads(path.read_bytes())
    _require(isinstance(report, dict) and report.get("format") == FORMAT)
    # The first release's report has no time, and none of the keys that carry things over.
    written = report.get("time") or format_time(path.stat().st_mtime)
    changes, scope = report.get("changes") or {}, report.get("scope") or {}
    _require(isinstance(changes, dict) and isinstance(scope, dict))

    found_with = {"last_seen": written, **({"all_pairs": True} if scope.get("pings") == "all" else {})}
    findings = [{**finding, **found_with} for finding in _mappings(report.get("findings"))]
    findings += _mappings(changes.get("not_rechecked", []))
    waived = [{**finding, **found_with} for finding in _mappings(report.get("waived", []))]
    _require(_is_time(written) and all(map(_is_finding, findings + waived)))

    servers = {}
    current = [{**server, "time": written} for server in _mappings(report.get("servers"))]
    for server in (*_mappings(report.get("earlier_servers", [])), *current):
        _require(isinstance(server.get("name"), str) and _is_time(server.get("time")))
        if _mappings(server.get("devices")) and not server.get("maintenance"):
            servers[server["name"]] = server
    return Previous(written, findings, waived, list(servers.values()))


def _is_finding(finding: dict[str, Any]) -> bool:
    hosts, peers = finding.get("hosts", []), finding.get("peers", [])
    if not isinstance(hosts, list) or not isinstance(peers, list) or finding.get("severity") not in (ERROR, WARNING):
        return False
    places = [*hosts, *peers, finding.get("host", ""), finding.get("job", "")]
    texts = [*places, *map(finding.get, ("rule", "message", "fix"))]
    numbers = [finding.get("device", 0), finding.get("count", 1)]
    has_right_types = all(isinstance(text, str) for text in texts) and all(isinstance(one, int) for one in numbers)
    return has_right_types and _is_time(finding.get("last_seen"))


def _is_time(value: Any) -> bool:
    return isinstance(value, str) and bool(_TIME.fullmatch(value))


def _mappings(value: Any) -> list[dict[str, Any]]:
    _require(isinstance(value, list) and all(isinstance(item, dict) for item in value))
    return list(value)


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError("not a report")
