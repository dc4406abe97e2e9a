"""The playbook plan_model: says whether a model fits the servers or a described cluster, and how to split it."""

from __future__ import annotations

import os
import re

from ...module_utils.errors import AscendError
from ...module_utils.facts import Facts
from ...module_utils.host import Host
from ...module_utils.model_config_file import read_model
from ..findings import short_repr, suggestion
from ..models.hardware import discovered_hardware
from ..models.planner import fewest_servers
from ..models.reading import ModelFiles, unpack_model
from ..options import evaluated
from ..orders import Order
from ..reports.summary import NextStep, Result
from ..stored_facts import read_facts
from .workflow import Answers, Round, Step, Workflow

_WORKLOAD = ("dtype", "context_length", "concurrency", "memory_fraction", "tp", "pp")
_CLUSTER = ("npus_per_server", "memory_gib", "generation", "max_servers")
# The planner speaks of the filter's options, and the role's user knows them as variables.
_SETTING_OF = {**{key: f"model_{key}" for key in _WORKLOAD}, **{key: f"plan_{key}" for key in _CLUSTER}}


class PlanModel(Workflow):
    SETTINGS = ("model_config", "model_host", *_SETTING_OF.values())

    def begin(self) -> Step:
        path, host = self.play.setting("model_config"), self.play.setting("model_host")
        if not path:
            raise AscendError("No model is named. Add -e ascend_model_config=PATH, its directory or config.json.")
        if not host or host == "localhost":
            return self._discover(unpack_model(read_model(Host(), os.path.abspath(os.path.expanduser(path)))))
        if host not in self.play.all_hosts:
            fix = f"{suggestion(host, self.play.all_hosts)}Name one host, or leave it unset for the controller."
            raise AscendError(f"ascend_model_host is {short_repr(host)}, which is not in the inventory. {fix}")
        return Round(
            "reading the model", {self.play.first: Order("reading.model", {"path": path})}, self._take, via=host
        )

    def _take(self, answers: Answers) -> Step:
        (answer,) = answers.values()
        try:
            if answer.failure:
                raise AscendError(f"{answer.cause}.")
            model = unpack_model(answer.values)
        except AscendError as refusal:
            raise AscendError(f"{self.play.setting('model_host')}: {refusal}") from None
        return self._discover(model)

    def _discover(self, model: ModelFiles | bytes) -> Step:
        self._model = model
        if self.play.setting("plan_npus_per_server") or self.play.setting("plan_memory_gib"):
            return self._report(None)
        orders = {}
        for host in self.play.in_run:
            # All subsets, since these facts replace any that are cached.
            orders[host] = Order("discovery.read_facts", {"subsets": ["all"], "host_ip": self.play.host_ip(host)})
        return Round("discovery", orders, self._take_facts)

    def _take_facts(self, answers: Answers) -> Step:
        """The question is what the cluster can hold today, so a server that did not answer is named and left out."""
        servers = {}
        for name, answer in answers.items():
            try:
                if answer.failure:
                    raise AscendError(f"{name}: discovery failed: {answer.cause}.")
                facts = read_facts(answer.values["ansible_facts"]["ascend"])
                # This refuses a server whose memory is unknown.
                discovered_hardware(name, facts)
                servers[name] = facts
            except AscendError as failure:
                self.play.output.warnings.append(f"{failure} The server is left out of the plan.")
        return self._report(servers)

    def _report(self, servers: dict[str, Facts] | None) -> Result:
        workload, cluster = (
            {key: evaluated(self.play.setting(_SETTING_OF[key]), key) for key in keys} for keys in (_WORKLOAD, _CLUSTER)
        )
        try:
            answer = fewest_servers(self._model, workload, cluster, servers)
        except AscendError as refusal:
            raise AscendError(_with_variables(str(refusal))) from None
        lines = [_with_variables(line) if line.startswith("To make") else line for line in answer["summary"]]
        next_step = NextStep("after you declare the job in ascend_jobs", "bringup") if servers else None
        return Result(lines, next_step=next_step, refusal="" if answer["fits"] else answer["reason"])


def _with_variables(message: str) -> str:
    return re.sub(
        r"(?<![\w'])\w+", lambda word: f"ascend_{_SETTING_OF[word[0]]}" if word[0] in _SETTING_OF else word[0], message
    )


WORKFLOW = PlanModel
