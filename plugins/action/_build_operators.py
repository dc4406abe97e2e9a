"""Builds the packages that the plan gave to this server, and fetches them into the package cache."""

from __future__ import annotations

from functools import partial
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError

from ..module_utils.errors import AscendError
from ..module_utils.packing import file_checksum
from ..plugin_utils.ansible_api.action import Action, Result
from ..plugin_utils.ansible_api.operators import BUILDS, OUTPUT_DIR, OperatorStore, message_of
from ..plugin_utils.operators.package_cache import PackageCache, PackageFile
from ..plugin_utils.operators.planner import PlannedBuild
from ..plugin_utils.operators.sources import describe_controller_error
from ..plugin_utils.options import plain


class ActionModule(Action):
    """Takes `plan`, and passes its other options on to the module."""

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        store = OperatorStore(options.pop("plan"))
        builds = [build for build in store.get(BUILDS) if build.builder == task_vars["inventory_hostname"]]
        if not builds:
            return {"skipped": True, "changed": False, "msg": "This server has nothing to build."}
        packages = []
        errors = []
        for build in builds:
            try:
                package = None if self.check_mode else self._build(build, store, options, task_vars)
            except (AscendError, OSError) as error:
                message = describe_controller_error(error) if isinstance(error, OSError) else str(error)
                store.record_failure(build.release, message)
                errors.append(f"{build.release.declaration.vendor}: {message}")
            else:
                store.record_success(build.release, package)
                packages.append(build.release.name)

        result: Result = {"changed": bool(packages), "packages": packages}
        if self.diff_mode and packages:
            result["diff"] = {"before": "", "after": "\n".join(packages) + "\n", "after_header": "built"}
        if errors:
            result.update(failed=True, msg="\n".join(errors))
        return result

    def _build(
        self, build: PlannedBuild, store: OperatorStore, options: dict[str, Any], task_vars: dict[str, Any]
    ) -> PackageFile:
        release = build.release
        recipe = {
            "vendor": release.declaration.vendor,
            "soc": release.soc,
            "ops": list(release.declaration.ops),
            "sanitizer": release.declaration.sanitizer,
            "keep_intermediates": release.declaration.keep_intermediates,
        }
        arguments = dict(options, release=release.id, recipe=recipe, fetch_dir=self.remote_tmp_directory())
        if build.compiles:
            archive = store.archive_path(release)
            arguments.update(sources=self.send_file(archive, "sources.tar.gz"), checksum=file_checksum(archive))
        result = self.call("_build_operators", arguments, task_vars)
        if result.get("failed"):
            raise AscendError(message_of(result))
        cache = PackageCache(store.get(OUTPUT_DIR))
        return cache.add(release.name, plain(result["checksum"]), partial(self._fetch, result["path"]))

    def _fetch(self, remote: str, local: str) -> None:
        try:
            self.fetch_file(remote, local)
        except AnsibleConnectionFailure:
            raise
        except AnsibleError as error:
            raise AscendError(f"The package cannot be fetched: {error}. Let the login user read {remote}.") from None
