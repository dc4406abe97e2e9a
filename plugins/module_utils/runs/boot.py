"""The systemd unit that starts a job when its server boots."""

from __future__ import annotations

import contextlib
import json
import os
import sys
from typing import Any, Callable, Mapping

from ..accounts import complete_launch
from ..errors import AscendError
from ..host import Host
from ..managed_file import State, apply, compare
from ..packing import checksum
from .control import runner_source, with_runners_needs
from .records import BOOT_DIRECTORY, Records
from .state import RUNNER_NAME

_UNITS = "/etc/systemd/system"
_GRACE_S = 30
_HEADER = "# Written by npuops.ascend"
_UNIT = """\
{header} for the job {job}; edits are overwritten.
[Unit]
Description=npuops.ascend job {job}
Wants=network-online.target
After=network-online.target remote-fs.target docker.service

[Service]
ExecStart={python} -I -S {directory}/{job}.py {directory}/{job}.json {name} {job} /
# The runner gets TERM, and ends the job as the playbook stop does.
KillMode=mixed
TimeoutStopSec=90
LimitMEMLOCK=infinity
LimitNOFILE=524288
TasksMax=infinity

[Install]
WantedBy=multi-user.target
"""


def installed_launches(host: Host) -> dict[str, Any]:
    """By job, the planned launch that its unit starts. It is empty where any of the unit's files is not as written."""
    launches: dict[str, Any] = {}
    for job in {name.rpartition(".")[0] for name in host.names(BOOT_DIRECTORY) if not name.startswith(".")}:
        launches[job] = {}
        with contextlib.suppress(ValueError, LookupError, TypeError):
            launch = json.loads(host.read(f"{BOOT_DIRECTORY}/{job}.json") or "")
            is_whole = all(host.read(path) == text for path, text in _files(job, launch).items())
            if is_whole and os.path.islink(_link(host, job)):
                launches[job] = launch["planned"]
    return launches


def set_unit(
    host: Host, job: str, planned: Mapping[str, Any] | None, login_uid: Callable[[], int], check_mode: bool
) -> list[dict[str, str]]:
    """Installs and enables the job's unit, or removes it for None. Returns the diff, which is empty for no change."""
    if installed_launches(host).get(job) == planned:
        return []
    path = f"{_UNITS}/npuops-{job}.service"
    before = host.read(path)
    # `systemctl mask` puts a link there.
    if host.is_link(path) or (before is not None and not before.startswith(_HEADER)):
        raise AscendError(f"{path} was not written by npuops.ascend. Rename it.")
    files: Mapping[str, str | None] = dict.fromkeys(
        [path, f"{BOOT_DIRECTORY}/{job}.py", f"{BOOT_DIRECTORY}/{job}.json"]
    )
    if planned:
        launch = complete_launch(planned, login_uid)
        if not check_mode:
            launch = with_runners_needs(Records(host, None, planned["state_dir"], planned["log_dir"]), launch)
        launch.update(planned=planned, python=os.path.realpath(sys.executable), grace=_GRACE_S)
        files = _files(job, launch)
    try:
        if not check_mode:
            _write(host, job, files, is_enabled=bool(planned))
    except OSError as error:
        raise AscendError(f"The unit {path} cannot be changed: {error.strerror}. Run with become.") from None
    return [{"before_header": path, "after_header": path, "before": before or "", "after": files[path] or ""}]


def _write(host: Host, job: str, files: Mapping[str, str | None], is_enabled: bool) -> None:
    link = _link(host, job)
    with contextlib.suppress(FileNotFoundError):
        os.unlink(link)
    for path, text in files.items():
        content = None if text is None else text.encode()
        # The launch holds the container's options.
        mode = 0o600 if path.endswith(".json") else 0o644
        desired = None if content is None else State(checksum(content), os.geteuid(), None, mode)
        apply(compare(host.outside(path), desired), content)
    # As `systemctl enable` does, which needs a running systemd.
    if is_enabled:
        os.makedirs(os.path.dirname(link), exist_ok=True)
        os.symlink(f"../npuops-{job}.service", link)
    if os.path.isdir("/run/systemd/system") and host.outside("/") == "/":
        host.run([host.find_tool("systemctl") or "/bin/systemctl", "daemon-reload"])


def _files(job: str, launch: Mapping[str, Any]) -> dict[str, str]:
    unit = _UNIT.format(header=_HEADER, job=job, python=launch["python"], directory=BOOT_DIRECTORY, name=RUNNER_NAME)
    return {
        f"{BOOT_DIRECTORY}/{job}.json": json.dumps(launch, sort_keys=True),
        f"{BOOT_DIRECTORY}/{job}.py": f"{runner_source()}\n\nraise SystemExit(boot())\n",
        f"{_UNITS}/npuops-{job}.service": unit,
    }


def _link(host: Host, job: str) -> str:
    return f"{host.outside(f'{_UNITS}/multi-user.target.wants')}/npuops-{job}.service"
