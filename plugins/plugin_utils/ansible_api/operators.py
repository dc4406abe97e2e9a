"""What the operator actions share: the store that carries the plan, and each build's outcome, from task to task."""

from __future__ import annotations

from ..operators.package_cache import PackageFile
from ..operators.planner import OperatorPlan, PlannedBuild, Release, ServerPlan
from ..options import plain
from .action import Result, failure_of
from .store import Key, Store

BUILDS: Key[list[PlannedBuild]] = Key("builds")
SERVER_PLAN: Key[ServerPlan] = Key("server-plan")
OUTPUT_DIR: Key[str] = Key("output-dir")

# These two are stored by release id. A build's error is None if it succeeded.
_PACKAGE: Key[PackageFile] = Key("package")
_BUILD_ERROR: Key[str | None] = Key("build-error")


class OperatorStore(Store):
    """_plan_operators fills it, _build_operators adds the packages, and _install_operators reads it."""

    def save(self, plan: OperatorPlan, output_dir: str) -> None:
        self.put(BUILDS, plan.builds)
        self.put(OUTPUT_DIR, output_dir)
        for host, server_plan in plan.servers.items():
            self.put(SERVER_PLAN, server_plan, host)
        for release_id, package in plan.packages.items():
            self.put(_PACKAGE, package, release_id)

    def archive_path(self, release: Release) -> str:
        """Where the project's archive is kept. All kinds of server build from the same one."""
        return str(self.directory / f"{release.version}.tar.gz")

    def record_success(self, release: Release, package: PackageFile | None) -> None:
        """In check mode there is no package."""
        if package:
            self.put(_PACKAGE, package, release.id)
        self.put(_BUILD_ERROR, None, release.id)

    def record_failure(self, release: Release, error: str) -> None:
        self.put(_BUILD_ERROR, error, release.id)

    def package(self, release: Release) -> PackageFile:
        return self.get(_PACKAGE, release.id)

    def failed_builds(self) -> list[tuple[PlannedBuild, str]]:
        """Each build that gave no package, with its error."""
        failed = []
        for build in self.get(BUILDS):
            error: str | None = "The server was lost before its package was fetched."
            if self.has(_BUILD_ERROR, build.release.id):
                error = self.get(_BUILD_ERROR, build.release.id)
            if error:
                failed.append((build, error))
        return failed


def message_of(result: Result) -> str:
    """A failed module's message. Our own keep their lines, which may quote a log. A crash is reduced to one line."""
    if "module_stderr" in result:
        return failure_of(result)
    return str(plain(result.get("msg")))
