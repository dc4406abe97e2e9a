"""Builds or repairs a table on the controller, checks it, and has the server write it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

from ..module_utils.errors import AscendError
from ..module_utils.packing import checksum
from ..module_utils.table_limits import path_problem
from ..plugin_utils.ansible_api.action import TaskResult
from ..plugin_utils.ansible_api.file_action import FILE_ARGUMENTS, FileAction, report_findings
from ..plugin_utils.ansible_api.store import once_for_task
from ..plugin_utils.ansible_api.tables import build_table, fetch_table
from ..plugin_utils.findings import Finding, errors, short_repr
from ..plugin_utils.options import read_setting
from ..plugin_utils.rank_table.context import Context, make_context
from ..plugin_utils.rank_table.framework_rules import check_mindie_path, check_mode
from ..plugin_utils.rank_table.repair import repair, serialise
from ..plugin_utils.rank_table.text import Document
from ..plugin_utils.rank_table.validate import read, validate


@dataclass(frozen=True)
class _CheckedTable:
    """All that is the same for each server. `content` is empty if a finding is an error."""

    content: bytes
    findings: list[Finding]
    repairs: list[str]


class ActionModule(FileAction):
    ARGUMENTS = {
        "path": {"type": "str", "required": True, "aliases": ["dest"]},
        "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
        "hosts": {"type": "raw"},
        "devices": {"type": "raw"},
        "table": {"type": "raw"},
        "src": {"type": "str"},
        "remote_src": {"type": "bool", "default": False},
        "generation": {"type": "str"},
        "framework": {"type": "str"},
        **FILE_ARGUMENTS,
    }
    CONSTRAINTS = {
        "mutually_exclusive": [("hosts", "table", "src")],
        "required_if": [("state", "present", ("hosts", "table", "src"), True)],
        "required_by": {"devices": "hosts"},
    }

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> TaskResult:
        path = options["path"]
        problem = path_problem(path)
        if problem:
            raise AscendError(f"HCCL does not open {short_repr(path)}: {problem}. Choose another path.")
        if options["state"] == "absent":
            return self.write(None, options, task_vars)
        context = make_context(options["generation"], options["framework"])
        make_table = partial(self._make_table, options, context, task_vars)
        if options["remote_src"]:
            table = make_table()
        else:
            inputs = [options[key] for key in ("hosts", "devices", "table", "src", "generation", "framework")]
            table = once_for_task(self, task_vars, inputs, make_table)

        mode = int(read_setting("mode", options["mode"] or "0640", "mode"), 8)
        findings = [*table.findings, *check_mode(mode, context.framework)]
        if context.framework == "mindie":
            findings += check_mindie_path(path)
        warnings = report_findings("The table is refused.", findings)
        result = self.write(table.content, options, task_vars, for_hccl=True)
        return {**result, "checksum": checksum(table.content), "findings": warnings, "repairs": table.repairs}

    def _make_table(self, options: dict[str, Any], context: Context, task_vars: dict[str, Any]) -> _CheckedTable:
        if options["hosts"] is not None:
            given = {"hosts": options["hosts"], "devices": options["devices"], "framework": context.framework}
            definition = {key: value for key, value in given.items() if value is not None}
            table, findings = build_table(self, definition, context.generation, task_vars)
            return _CheckedTable(serialise(table), findings, [])
        if options["src"] is None:
            document = read(options["table"])
        else:
            document = fetch_table(self, task_vars, options["src"], options["remote_src"], options["root"])[0]
        repaired = repair(document)
        # Repairs keep every value on its line, so findings can name the lines of the original.
        findings = validate(Document(repaired.table, document.text, ()), context).findings
        return _CheckedTable(b"" if errors(findings) else serialise(repaired.table), findings, repaired.repairs)
