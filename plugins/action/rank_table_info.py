"""Fetches a table's file, and checks it on the controller."""

from __future__ import annotations

from typing import Any

from ..plugin_utils.ansible_api.action import Action, TaskResult
from ..plugin_utils.ansible_api.tables import fetch_table
from ..plugin_utils.findings import errors
from ..plugin_utils.options import is_unset, read_setting
from ..plugin_utils.rank_table.context import make_context
from ..plugin_utils.rank_table.framework_rules import check_file
from ..plugin_utils.rank_table.validate import validate


class ActionModule(Action):
    ARGUMENTS = {
        "path": {"type": "str", "required": True},
        "remote_src": {"type": "bool", "default": True},
        "generation": {"type": "str"},
        "framework": {"type": "str"},
        "owner": {"type": "raw"},
        "facts": {"type": "raw"},
        "topology": {"type": "raw"},
        "intra_roce": {"type": "bool", "default": False},
        "operator_retry": {"type": "bool", "default": False},
        "root": {"type": "path", "default": "/"},
    }

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> TaskResult:
        owner = None if is_unset(options["owner"]) else read_setting("owner", options["owner"], "owner")
        document, file, real_path = fetch_table(
            self, task_vars, options["path"], options["remote_src"], options["root"], owner
        )
        context = make_context(
            generation=options["generation"],
            framework=options["framework"],
            file_name=real_path,
            intra_roce=options["intra_roce"],
            operator_retry=options["operator_retry"],
            facts=options["facts"],
            topology=options["topology"],
        )
        verdict = validate(document, context)
        findings = [*check_file(file, context.framework), *verdict.findings]
        return {
            "changed": False,
            "valid": not errors(findings),
            "format": verdict.format,
            "findings": [finding.as_dict() for finding in findings],
        }
