"""What the modules that write one file share."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ansible.utils.display import Display

from ...module_utils.errors import AscendError
from ...module_utils.facts import Device, Facts
from ...module_utils.lists import format_ids
from ...module_utils.managed_file import DIFF_MAX_BYTES
from ...module_utils.packing import checksum, pack
from ..findings import Finding, RefusedError, errors, npus
from ..options import is_unset, plain, read_setting
from ..stored_facts import read_facts
from .action import Action, Result
from .play import failure_of

FILE_ARGUMENTS: dict[str, dict[str, Any]] = {
    "owner": {"type": "raw"},
    "group": {"type": "raw"},
    "mode": {"type": "raw", "default": "0640"},
    "backup": {"type": "bool", "default": False},
    "root": {"type": "path", "default": "/"},
}
NPU_ARGUMENTS: dict[str, dict[str, Any]] = {
    "path": {"type": "str"},
    "devices": {"type": "raw", "default": "all"},
    "timeout": {"type": "float", "default": 30},
}


class FileAction(Action):
    def write(self, content: bytes | None, options: dict[str, Any], task_vars: dict[str, Any], **more: Any) -> Result:
        """Content of None removes the file."""
        if options["path"] is None:
            return {"changed": False}
        keys = [key for key in ("owner", "group", "mode") if not is_unset(options[key])]
        desired = {"path": options["path"], **{key: read_setting(key, options[key], key) for key in keys}, **more}
        digest = None if content is None else checksum(content)
        files = [{"mode": "0640", **desired, "checksum": digest}]
        arguments = {"root": options["root"], "backup": options["backup"], "files": files, **self.login()}
        # Asking first costs a second call where the file differs, which pays only for a large one.
        asks_first = content is None or len(content) > DIFF_MAX_BYTES
        answer = self.call("_files", arguments, task_vars) if asks_first else {}
        if content is not None and (not asks_first or any(one.get("missing") for one in answer.get("files", ()))):
            answer = self.call("_files", {**arguments, "contents": {digest: pack(content)}}, task_vars)
        if answer.get("failed"):
            return answer
        outcome = answer.pop("files")[0]
        if "error" in outcome:
            raise AscendError(outcome["error"])
        return {**answer, **outcome}

    def discover(self, subset: str, options: dict[str, Any], task_vars: dict[str, Any]) -> tuple[Facts, list[Device]]:
        """Fresh facts, and the NPUs that the option `devices` names."""
        desired = read_setting("devices", options["devices"], "devices")
        arguments = {"subsets": [subset], "root": options["root"], "timeout": options["timeout"]}
        answer = plain(self.call("npu_facts", arguments, task_vars))
        if answer.get("failed"):
            raise AscendError(f"{failure_of(answer)}.")
        facts = read_facts(answer["ansible_facts"]["ascend"])
        facts.require_npus()
        present = {device.physical_id or 0: device for device in facts.devices}
        if isinstance(desired, dict):
            if task_vars["inventory_hostname"] not in desired:
                raise AscendError("The mapping of devices lacks the server. Add it, with its ids or all.")
            desired = desired[task_vars["inventory_hostname"]]
        absent = set(desired or ()) - present.keys()
        if absent:
            raise AscendError(
                f"The server has no {npus(absent)}. Name only ids that it has: {format_ids(present) or 'none'}."
            )
        return facts, [present[npu] for npu in desired or present]


def reported(headline: str, findings: Iterable[Finding]) -> list[dict[str, Any]]:
    """Refuses on an error, and otherwise shows the warnings."""
    findings = list(findings)
    if errors(findings):
        raise RefusedError(headline, findings)
    for finding in findings[:20]:
        Display().warning(str(finding))
    return [finding.as_dict() for finding in findings]
