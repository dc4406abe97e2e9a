"""Ends a capture: writes its archive, and names the servers that are not in it."""

from __future__ import annotations

import os
from typing import Any

from ..module_utils.errors import AscendError
from ..module_utils.packing import checksum, file_checksum, pack, unpack
from ..plugin_utils.ansible_api.action import Action, Result
from ..plugin_utils.ansible_api.output import verdict, write_here
from ..plugin_utils.ansible_api.play import Play, failure_of
from ..plugin_utils.ansible_api.store import Store
from ..plugin_utils.capture_archive import make_archive
from ..plugin_utils.findings import join_names, plural, warning


class ActionModule(Action):
    ARGUMENTS = {"output_dir": {"type": "path", "required": True}}
    _requires_connection = False

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        results = Play(self, task_vars).results("_ascend_capture", map(str, task_vars["ansible_play_hosts_all"]))
        directories = {host: result["directory"] for host, result in results.items() if "directory" in result}
        missing = {host: failure_of(result) for host, result in results.items() if host not in directories}
        if not directories:
            raise AscendError(f"No server answered. {join_names(f'{host}: {why}' for host, why in missing.items())}.")
        records = ((host, unpack(Store(directory).get("record"))) for host, directory in directories.items())
        data, path = make_archive(records, list(missing)), os.path.abspath(f"{options['output_dir']}/capture.tar.gz")
        before = f"sha256 {file_checksum(path)}\n" if os.path.isfile(path) and os.access(path, os.R_OK) else ""
        digest, check_mode = checksum(data), bool(self._task.check_mode)
        desired = {"path": path, "checksum": digest, "mode": "0600"}
        (outcome,) = write_here([desired], {digest: pack(data)}, check_mode, False)
        if "error" in outcome:
            raise AscendError(outcome["error"])
        where = "check mode writes no archive" if check_mode else f"review it before you send it: {path}"
        warnings = [
            warning("server-failed", f"The server is not in the capture: {why}.", "", host=host)
            for host, why in missing.items()
        ]
        result = {
            "changed": outcome["changed"],
            **verdict([f"{plural(len(directories), 'server')} captured", where], warnings),
        }
        if self._task.diff and outcome["changed"]:
            result["diff"] = {
                "before_header": path,
                "after_header": path,
                "before": before,
                "after": f"sha256 {digest}\n",
            }
        return result
