"""Has a server build the packages that the plan gave it, and fetches them."""

from __future__ import annotations

from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError

from ..module_utils.errors import AscendError
from ..module_utils.packing import file_checksum
from ..plugin_utils.ansible_api.action import Result
from ..plugin_utils.ansible_api.operators import OperatorStore, Outcome, SendingAction, controller_refusal, message_of
from ..plugin_utils.operators.package_cache import Shelf
from ..plugin_utils.operators.planner import Task


class ActionModule(SendingAction):
    ARGUMENTS = {
        "plan": {"type": "str", "required": True},
        "root": {"type": "path", "default": "/"},
        "operator_dir": {"type": "str", "required": True},
        "timeout": {"type": "float", "required": True},
        "variables": {"type": "dict", "required": True},
        "output_dir": {"type": "path", "required": True},
    }

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        plan = OperatorStore(options["plan"])
        tasks = [task for task in plan.tasks() if task.builder == task_vars["inventory_hostname"]]
        if not tasks:
            return {"skipped": True, "changed": False, "msg": "This server has nothing to build."}
        packages, errors = [], []
        for task in tasks:
            try:
                outcome = Outcome() if self._task.check_mode else self._obtain(task, plan, options, task_vars)
                packages.append(task.release.name)
            except (AscendError, OSError) as error:
                outcome = Outcome(error=controller_refusal(error) if isinstance(error, OSError) else str(error))
                errors.append(f"{task.release.declaration.vendor}: {outcome.error}")
            plan.record(task.release, outcome)
        result: Result = {"changed": bool(packages), "packages": packages}
        if self._task.diff and packages:
            result["diff"] = {"before": "", "after": "".join(f"{name}\n" for name in packages), "after_header": "built"}
        return {**result, "failed": True, "msg": "\n".join(errors)} if errors else result

    def _obtain(self, task: Task, plan: OperatorStore, options: dict[str, Any], task_vars: dict[str, Any]) -> Outcome:
        release, declaration = task.release, task.release.declaration
        arguments = {name: options[name] for name in ("root", "operator_dir", "timeout", "variables")}
        arguments.update(release=release.id, drop=self.remote_directory())
        arguments["recipe"] = {
            "vendor": declaration.vendor,
            "soc": release.soc,
            "ops": list(declaration.ops),
            "sanitizer": declaration.sanitizer,
            "keep_intermediates": declaration.keep_intermediates,
        }
        if task.compiles:
            archive = plan.sources(release)
            arguments.update(sources=self.send(archive, "sources.tar.gz"), checksum=file_checksum(archive))
        answer = self.call("_build_package", arguments, task_vars)
        if answer.get("failed"):
            raise AscendError(message_of(answer))
        path = Shelf(options["output_dir"]).put(
            release.name, answer["checksum"], lambda to: self._fetch(answer["path"], to)
        )
        return Outcome(path, answer["checksum"])

    def _fetch(self, remote: str, local: str) -> None:
        try:
            self._connection.fetch_file(remote, local)
        except AnsibleConnectionFailure:
            raise
        except AnsibleError as error:
            raise AscendError(f"The package cannot be fetched: {error}. Let the login user read {remote}.") from None
