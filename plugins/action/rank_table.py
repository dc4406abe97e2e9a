"""Builds or repairs a table on the controller, checks it, and has the server write it."""

from __future__ import annotations

from functools import partial
from typing import Any

from ..module_utils.errors import AscendError
from ..module_utils.packing import checksum
from ..module_utils.table_limits import path_problem
from ..plugin_utils.ansible_api.action import Result
from ..plugin_utils.ansible_api.file_action import FILE_ARGUMENTS, FileAction, reported
from ..plugin_utils.ansible_api.store import once_for_task
from ..plugin_utils.ansible_api.tables import build_table, fetch_table
from ..plugin_utils.findings import Finding, errors, short_repr
from ..plugin_utils.options import read_setting
from ..plugin_utils.rank_table.context import Context, make_context
from ..plugin_utils.rank_table.framework_rules import check_mindie_path, check_mode
from ..plugin_utils.rank_table.repair import Repaired, repair, serialise
from ..plugin_utils.rank_table.text import Document
from ..plugin_utils.rank_table.validate import read, validate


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

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        path = options["path"]
        problem = path_problem(path)
        if problem:
            raise AscendError(f"HCCL does not open {short_repr(path)}: {problem}. Choose another path.")
        if options["state"] == "absent":
            return self.write(None, options, task_vars)
        context = make_context(options["generation"], options["framework"])
        work = partial(self._made, options, context, task_vars)
        inputs = [options[key] for key in ("hosts", "devices", "table", "src", "generation", "framework")]
        made = work() if options["remote_src"] else once_for_task(self._task, task_vars, inputs, work)
        findings = [Finding(**one) for one in made["findings"]]
        findings += check_mode(int(read_setting("mode", options["mode"] or "0640", "mode"), 8), context.framework)
        findings += check_mindie_path(path) if context.framework == "mindie" else ()
        report = {"findings": reported("The table is refused.", findings), "repairs": made["repairs"]}
        content = made["text"].encode()
        return {**self.write(content, options, task_vars, for_hccl=True), "checksum": checksum(content), **report}

    def _made(self, options: dict[str, Any], context: Context, task_vars: dict[str, Any]) -> dict[str, Any]:
        """All that is the same for each server."""
        repaired, findings = self._table(options, context, task_vars)
        text = "" if errors(findings) else serialise(repaired.table).decode()
        return {"text": text, "findings": list(map(vars, findings)), "repairs": repaired.repairs}

    def _table(
        self, options: dict[str, Any], context: Context, task_vars: dict[str, Any]
    ) -> tuple[Repaired, list[Finding]]:
        if options["hosts"] is not None:
            given = {"hosts": options["hosts"], "devices": options["devices"], "framework": context.framework}
            definition = {key: value for key, value in given.items() if value is not None}
            table, findings = build_table(self, definition, context.generation, task_vars)
            return Repaired(table, []), findings
        if options["src"] is None:
            document = read(options["table"])
        else:
            document = fetch_table(self, task_vars, options["src"], options["remote_src"], options["root"])[0]
        repaired = repair(document)
        # Repairs keep every value on its line, so findings can name the lines of the original.
        return repaired, validate(Document(repaired.table, document.text, ()), context).findings
