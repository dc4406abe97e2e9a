"""Where `vllm serve` and `sglang serve` answer. The two spell the options that decide it alike."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ..findings import Finding, error, short_repr
from .environment import Placement
from .framework import Service

_ANY_ADDRESS = ("", "0.0.0.0", "::")


def option_value(command: Sequence[str], option: str) -> str | None:
    """The last value that a command gives an option, as `--name VALUE` or `--name=VALUE`."""
    found = None
    for word, next_word in zip(command, [*command[1:], ""]):
        name, equals, value = word.partition("=")
        if name.replace("_", "-") == option:
            found = value if equals else next_word
    return found


def http_port(place: Placement, default: int) -> int:
    """The port in the job's `command`, or else ours."""
    return _read_port(option_value(place.job.command, "--port")) or default


def http_service(place: Placement, port: int, health_path: str) -> Service:
    command = place.job.command
    host = option_value(command, "--host") or ""
    if host in _ANY_ADDRESS:
        host = place.job_server.address
    if ":" in host:
        host = f"[{host}]"
    scheme = "https" if option_value(command, "--ssl-certfile") else "http"
    url = f"{scheme}://{host}:{port}"
    return Service(url, url + health_path)


def check_http_port(place: Placement) -> Iterator[Finding]:
    given = option_value(place.job.command, "--port")
    if given is not None and not _read_port(given):
        message = f"command gives --port the value {short_repr(given)}, which is not a port."
        yield error("bad-setting", message, "Give it a number from 1 to 65535. Variables are not expanded.")


def _read_port(text: str | None) -> int | None:
    if text and re.fullmatch("[0-9]{1,5}", text) and 0 < int(text) < 65536:
        return int(text)
    return None
