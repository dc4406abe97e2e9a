"""Plans every build and install, once, on the controller."""

from __future__ import annotations

from typing import Any

from ..module_utils.errors import AscendError
from ..module_utils.kernels.build_environment import COVERAGE
from ..module_utils.kernels.records import Record
from ..plugin_utils.ansible_api.action import Action, Result
from ..plugin_utils.ansible_api.hosts import HostVariables
from ..plugin_utils.ansible_api.operators import OperatorStore, Supplies, controller_refusal, declaration_from
from ..plugin_utils.ansible_api.play import Play
from ..plugin_utils.operators.planner import Server, make_plan
from ..plugin_utils.options import plain

# The variables in which the roles register each server's answers.
_ENVIRONMENT = "_ascend_kernel_env"
_SURVEY = "_ascend_operator_survey"


class ActionModule(Action):
    ARGUMENTS = {"output_dir": {"type": "path", "required": True}}
    _requires_connection = False

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        Play(self, task_vars).refuse_batches()
        reader, servers = HostVariables(self._task, self._templar), []
        for name in task_vars["ansible_play_hosts"]:
            variables = reader.raw(name)
            if _SURVEY in variables:
                servers.append(_server(plain(name), plain(variables[_ENVIRONMENT]), plain(variables[_SURVEY])))
        store = OperatorStore()
        supplies = Supplies(options["output_dir"], store)
        try:
            plan = make_plan(servers, supplies.checksum_of, supplies.is_at_hand)
            supplies.lay_out(plan, bool(self._task.check_mode))
        except OSError as error:
            raise AscendError(controller_refusal(error)) from None
        return {"changed": False, "directory": str(store.directory)}


def _server(name: str, environment: dict[str, Any], survey: dict[str, Any]) -> Server:
    return Server(
        name,
        list(map(declaration_from, survey["declarations"])),
        environment["toolchain"],
        environment["jobs"],
        COVERAGE in environment["variables"],
        survey["operator_dir"],
        {vendor: Record(**record) for vendor, record in survey["installed"].items()},
        survey["present"],
        survey["untidy"],
        survey["built"],
    )
