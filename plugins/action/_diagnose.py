"""Gathers one server's evidence, and keeps it in a store, not in the host's variables."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from ansible.errors import AnsibleError

from ..module_utils.packing import unpack
from ..plugin_utils.ansible_api.action import Action, Result, failure_of
from ..plugin_utils.ansible_api.play import discovered_server
from ..plugin_utils.ansible_api.store import Store
from ..plugin_utils.ansible_api.stored_diagnosis import EVIDENCE, SELECTION, share_key
from ..plugin_utils.cluster import Server
from ..plugin_utils.diagnosis.evidence import ServerEvidence, read_evidence
from ..plugin_utils.diagnosis.support_bundle import make_share
from ..plugin_utils.options import plain


class ActionModule(Action):
    """Takes `plan` in place of the module's `jobs`. It never fails: a server's silence is evidence too."""

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        store = Store(options.pop("plan"))
        host = task_vars["inventory_hostname"]
        selection = store.get(SELECTION)
        jobs = selection.request_for(host)
        if not jobs:
            return {"changed": False}
        try:
            arguments = {**options, **self.login(), "jobs": jobs}
            result = plain(self.call("_diagnose", arguments, task_vars, has_secrets=True))
        except AnsibleError as failure:
            result = {"unreachable": True, "msg": str(failure)}
        if "evidence" not in result:
            store.put(EVIDENCE, _without_answer(host, result), host)
            return {"changed": False}

        answer = json.loads(unpack(result["evidence"]))
        if answer:
            store.put(EVIDENCE, read_evidence(discovered_server(host, answer["state"]), answer), host)
            for job, logs in answer["logs"].items():
                if "bundle" in logs:
                    store.put(share_key(job), make_share(answer, job, selection.secrets), host)
        return {"changed": False}


def _without_answer(host: str, result: Mapping[str, Any]) -> ServerEvidence:
    is_unreachable = bool(result.get("unreachable"))
    start = "The server does not answer" if is_unreachable else "The server cannot be read"
    return ServerEvidence(Server(host, None, f"{start} ({failure_of(result)})."), is_unreachable=is_unreachable)
