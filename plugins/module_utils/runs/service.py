"""Asks a job's health endpoints, which are on this very server."""

from __future__ import annotations

import contextlib
import ipaddress
import json
import socket
from typing import Any, Mapping
from urllib.parse import urlsplit

from ..errors import AscendError
from ..host import Host
from ..safe_paths import open_file

_HEALTH_TIMEOUT_S = 3
_MOST_BYTES = 8192


def read_service(state: Mapping[str, Any], logs: str, ask_health: bool, is_trusted: bool) -> tuple[str, bool | None]:
    """The service's URL, and whether it is ready. A record that `is_trusted` is root's or our own."""
    announced = _announced_service(logs)
    service = announced or state
    if not ask_health:
        return service["url"], None
    urls = [service["health_url"], *(state.get("other_health_urls") or ())]
    if not is_trusted and not all(map(_is_here, urls)):
        return service["url"], False
    # With TLS, MindIE answers only a client that has a certificate.
    needs_certificate = announced and announced["health_url"].startswith("https:")
    is_ready = _listens(urls[0]) if needs_certificate else _answers(urls[0])
    return service["url"], is_ready and all(map(_answers, urls[1:]))


def _announced_service(logs: str) -> dict[str, str] | None:
    """The URLs that MindIE's run.sh found in the user's config.json. None unless both are on this server."""
    try:
        with open_file(Host(), f"{logs}/cann/service.json") as file:
            written = json.loads(file.read(_MOST_BYTES))
        service = {}
        for key, path in (("url", ""), ("health_url", "/health")):
            if not _is_here(written[key]):
                return None
            parts = urlsplit(written[key])
            host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
            service[key] = f"{'https' if parts.scheme == 'https' else 'http'}://{host}:{int(parts.port)}{path}"
    except (OSError, AscendError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
    return service


def _is_here(url: str) -> bool:
    """The job's owner may have written the URL, and must not make root call another machine."""
    try:
        address = ipaddress.ip_address(urlsplit(url).hostname or "")
        with socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6) as probe:
            probe.bind((str(address), 0))
    except (OSError, ValueError):
        return False
    return True


def _listens(url: str) -> bool:
    parts = urlsplit(url)
    with contextlib.suppress(OSError), socket.create_connection((parts.hostname, parts.port or 0), _HEALTH_TIMEOUT_S):
        return True
    return False


def _answers(url: str) -> bool:
    """Whether the service says that it is healthy. No proxy is asked."""
    # Imported late: most calls need neither, and they are slow to load.
    import http.client
    import ssl

    parts = urlsplit(url)
    if parts.scheme == "https":
        # The service is on this very server, and nothing is sent to it.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        connection: Any = http.client.HTTPSConnection(parts.netloc, timeout=_HEALTH_TIMEOUT_S, context=context)
    else:
        connection = http.client.HTTPConnection(parts.netloc, timeout=_HEALTH_TIMEOUT_S)
    try:
        connection.request("GET", parts.path)
        return bool(connection.getresponse().status == 200)
    except (OSError, http.client.HTTPException):
        return False
    finally:
        connection.close()
