"""Finds each job's last run under the log directory, and says what state it is in."""

from __future__ import annotations

import contextlib
import ipaddress
import json
import os
import pwd
import socket
import subprocess
import time
from typing import Any, Iterator
from urllib.parse import urlsplit

from ..env_secrets import ENV_NAME, Secrets, directory_values
from ..errors import AscendError
from ..host import Host, as_text
from ..safe_paths import READ_FLAGS, check_links, open_directory, open_file
from .state import CONSOLE, Run, container_name, docker, open_run, run_name, run_numbers

DEFAULT_LOG_DIR = "/var/log/npuops"
# For what a unit starts at boot. Only root can write here, unlike in a job's directory.
BOOT_DIRECTORY = "/usr/local/npuops/boot"
_LAST_LINES = 20
_TAIL_BYTES = 8192
_HEALTH_TIMEOUT_S = 3


class Logs:
    """The log directory of one server. Without root, runs lie under the login user's home in place of the default."""

    def __init__(self, host: Host, log_dir: str, login_uid: int | None) -> None:
        if not log_dir.startswith("/"):
            raise AscendError(f"ascend_log_dir is {log_dir!r}, which is not an absolute path. Give the whole path.")
        self._host = host
        self._places = [log_dir]
        if log_dir == DEFAULT_LOG_DIR and login_uid is not None:
            with contextlib.suppress(KeyError):
                # Servers may share their homes.
                self._places.append(f"{pwd.getpwuid(login_uid).pw_dir}/.npuops/logs/{os.uname().nodename}")

    def describe(self, ask_health: bool) -> dict[str, dict[str, Any]]:
        """Each job's last run, as plugin_utils/runs.py reads it."""
        runs = {}
        for job in sorted({name for place in self._places for name in self._host.names(place)}):
            found = None
            try:
                with self.last_run(job) as found:
                    if found:
                        runs[job] = _describe(job, *found, ask_health)
            except AscendError as error:
                # A run may still be active. A directory that cannot be entered, such as lost+found, is not ours.
                runs[job] = {"number": 0, "state": "unknown", "is_active": bool(found), "problem": str(error)}
        return runs

    @contextlib.contextmanager
    def last_run(self, job: str) -> Iterator[tuple[Run, str] | None]:
        """The run and its path, or None if the job has never run here."""
        with contextlib.ExitStack() as stack:
            last = None
            for place in self._places:
                directory = self._host.outside(f"{place}/{job}")
                if not os.path.isdir(directory):
                    continue
                with _explained(directory):
                    check_links(self._host, f"{place}/{job}")
                    parent = stack.enter_context(open_directory(directory))
                    handle = os.open(".", os.O_RDONLY, dir_fd=parent)
                    stack.callback(os.close, handle)
                    number = max(run_numbers(handle), default=0)
                    if number > (last[0] if last else 0):
                        last = (number, stack.enter_context(open_run(handle, number)), directory)
            if last is None:
                yield None
                return
            path = as_text(f"{last[2]}/{run_name(last[0])}")
            with _explained(path):
                yield last[1], path

    def make_directory(self, job: str) -> str:
        """The real path of the directory for the job's runs."""
        for place in self._places:
            directory = self._host.outside(f"{place}/{job}")
            try:
                check_links(self._host, f"{place}/{job}")
                with open_directory(directory, create=True):
                    if os.access(directory, os.W_OK):
                        return os.path.realpath(directory)
                cause = "it cannot be written"
            except OSError as error:
                cause = str(error.strerror)
                # Root has the default directory, and a full disk is no reason to put its state in a user's hands.
                if os.geteuid() == 0:
                    break
        raise AscendError(f"The logs cannot go to {as_text(directory)}: {cause}. Fix that, or set ascend_log_dir.")


def container_runs(job: str, number: int) -> bool:
    """A container outlives the client that started it."""
    answer = docker("ps", "--quiet", f"--filter=name=^/?{container_name(job, number)}$")
    if answer.returncode:
        raise AscendError(f"Docker cannot say whether the job runs: {answer.stderr.strip()[:200]}. Fix Docker first.")
    return bool(answer.stdout.strip())


@contextlib.contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except (OSError, subprocess.SubprocessError) as error:
        raise AscendError(f"The run in {as_text(path)} cannot be handled: {error}. Run with become.") from None
    except (ValueError, LookupError, TypeError):
        raise AscendError(f"The state of {path} is damaged. If the job has ended, remove that directory.") from None


def _describe(job: str, run: Run, path: str, ask_health: bool) -> dict[str, Any]:
    # In this order: a runner that ends in between has then written its state.
    is_active = run.has_runner()
    state = run.read()
    if not is_active:
        is_active = bool(run.processes())
    if not is_active and state["in_container"] and state["ended"] is None:
        is_active = container_runs(job, int(state["number"]))

    if is_active and (state["ended"] is None or state["stopped"]):
        name = "running"
    elif state["stopped"]:
        name = "stopped"
    else:
        name = "succeeded" if state["exit_status"] == 0 else "failed"
    announced = _announced_service(path) if state["health_url"] else None
    service = announced or state
    is_ready = None
    if ask_health and name == "running" and service["health_url"]:
        # With TLS, MindIE answers only a client that has a certificate.
        needs_certificate = announced and announced["health_url"].startswith("https:")
        is_ready = _listens(service["health_url"]) if needs_certificate else _answers(service["health_url"])
        is_ready = is_ready and all(map(_answers, state.get("other_health_urls", ())))
    return {
        "number": int(state["number"]),
        "state": name,
        "is_active": is_active,
        "exit_status": None if state["exit_status"] is None else int(state["exit_status"]),
        "seconds": (state["ended"] or time.time()) - state["started"],
        "ended_ago": None if state["ended"] is None else time.time() - state["ended"],
        "server_count": int(state["server_count"]),
        "by_boot": bool(state["by_boot"]),
        "url": service["url"],
        "is_ready": is_ready,
        "log": f"{path}/{CONSOLE}",
        "owner": _owner(run),
        "last_lines": _last_lines(run, state["directory"]) if name == "failed" else [],
    }


def _owner(run: Run) -> str | None:
    """The console belongs to the job's owner."""
    try:
        uid = os.lstat(CONSOLE, dir_fd=run.directory).st_uid
    except OSError:
        return None
    with contextlib.suppress(KeyError):
        return pwd.getpwuid(uid).pw_name
    return str(uid)


def _announced_service(run_path: str) -> dict[str, str] | None:
    """The URLs that MindIE's run.sh found in the user's config.json. None unless both are on this server."""
    try:
        with open_file(Host(), f"{run_path}/cann/service.json") as file:
            written = json.loads(file.read(_TAIL_BYTES))
        service = {}
        for key, path in (("url", ""), ("health_url", "/health")):
            parts = urlsplit(written[key])
            address = ipaddress.ip_address(parts.hostname or "")
            # The job's owner writes the file, and must not make root call another machine.
            with socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6) as probe:
                probe.bind((str(address), 0))
            host = str(address) if address.version == 4 else f"[{address}]"
            service[key] = f"{'https' if parts.scheme == 'https' else 'http'}://{host}:{int(parts.port)}{path}"
    except (OSError, AscendError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
    return service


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


def _last_lines(run: Run, job_directory: str) -> list[str]:
    """The end of the console, without the job's secrets. Empty if it or a script cannot be read."""

    def read(name: str) -> bytes:
        with open_file(Host(), f"{job_directory}/{name}") as file:
            return file.read(1 << 24)

    try:
        secrets = Secrets(directory_values({ENV_NAME, *Host().names(job_directory)}, read))
        with open(os.open(CONSOLE, READ_FLAGS, dir_fd=run.directory), "rb") as file:
            is_cut = file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES)) > 0
            tail = file.read(_TAIL_BYTES).decode("utf-8", "replace")
    except (OSError, AscendError):
        return []
    lines = secrets.hide_in_part(tail).splitlines()
    # A line that is cut may hold the rest of a secret.
    printable = ["".join(filter(str.isprintable, line.expandtabs()))[:400] for line in lines[is_cut:]]
    return [line for line in printable if line.strip()][-_LAST_LINES:]
