"""The playbook kernel_build: writes kernel_build.sh, builds each operator package once, and installs it everywhere."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping
from functools import partial
from typing import Any

from ...module_utils.errors import AscendError
from ...module_utils.kernels.build_environment import COVERAGE
from ...module_utils.kernels.records import Record
from ...module_utils.packing import file_checksum
from ..findings import Finding, error, plural
from ..operators.declarations import Declaration, read_declarations
from ..operators.package_cache import PackageCache
from ..operators.planner import OperatorServer, PlannedBuild, Release, blocked_vendors, plan_operators
from ..operators.sources import PackageSources, describe_controller_error
from ..options import evaluated
from ..orders import Answer, Order
from ..plan.change_words import change_lines
from ..reports.summary import NextStep, Result
from .workflow import Answers, Round, Step, Workflow

_ENVIRONMENT, _OPERATORS = "kernel_env", "custom_operators"
_BUILD_SETTINGS = ("job_memory_gib", "reserved_memory_gib", "concurrent_builds", "log_dir", "coverage", "ccache")


class KernelBuild(Workflow):
    SETTINGS = (*(f"kernel_{name}" for name in _BUILD_SETTINGS), "operator_dir", "operator_prune", "operator_timeout")

    def begin(self) -> Step:
        self._findings: list[Finding] = []
        self._changed: set[str] = set()
        # The operators are built with what the first part finds.
        parts = self.play.tags.choose((_ENVIRONMENT, _OPERATORS), {_OPERATORS: _ENVIRONMENT})
        with_operators = _OPERATORS in parts and self.play.role != _ENVIRONMENT
        self._declarations: dict[str, list[Declaration]] = {}
        orders = {}
        for host in self.play.in_run:
            try:
                orders[host] = self._prepare_order(host, with_operators)
            except AscendError as refusal:
                self._fail(host, str(refusal))
        return Round("sizing the builds", orders, self._plan)

    def _prepare_order(self, host: str, with_operators: bool) -> Order:
        setting = partial(self.play.setting, host=host)
        settings = {
            name: setting(f"kernel_{name}") for name in _BUILD_SETTINGS if setting(f"kernel_{name}") is not None
        }
        declared = evaluated(setting("operators"), "ascend_operators") if with_operators else None
        operators = None
        if declared:
            self._declarations[host] = list(read_declarations(declared))
            vendors = [declaration.vendor for declaration in self._declarations[host]]
            operators = {
                "operator_dir": setting("operator_dir"),
                "vendors": vendors,
                "prune": setting("operator_prune"),
            }
        return Order(
            "kernels.prepare", {"config_dir": setting("config_dir"), "settings": settings, "operators": operators}
        )

    def _plan(self, answers: Answers) -> Step:
        self._found = {host: answer.values for host, answer in answers.items() if self._take(host, answer)}
        self._lines = change_lines({host: _sizes(found) for host, found in self._found.items()})
        servers = [self._operator_server(host) for host in self._found if host in self._declarations]
        output = self.play.output
        sources = PackageSources(output.directory)
        try:
            self._operators = plan_operators(servers, sources.checksum_of, PackageCache(output.directory).find)
            for build in self._operators.builds:
                archive = self._archive(build.release)
                if build.compiles and not self.play.check_mode and not os.path.exists(archive):
                    sources.pack(build.release.declaration, archive)
        except OSError as failure:
            raise AscendError(describe_controller_error(failure)) from None
        self._to_build = list(self._operators.builds)
        self._failed_builds: list[tuple[PlannedBuild, str]] = []
        if self.play.check_mode:
            self._lines += [f"{build.builder}: would build {build.release.name}" for build in self._to_build]
            self._changed.update(build.builder for build in self._to_build)
            return self._install()
        return self._build()

    def _build(self) -> Step:
        """In each round, every builder builds one package."""
        self._building = {build.builder: build for build in reversed(self._to_build)}
        if not self._building:
            return self._install()
        orders = {host: self._build_order(build) for host, build in self._building.items()}
        return Round(f"building {plural(len(orders), 'package')}", orders, self._keep_packages)

    def _build_order(self, build: PlannedBuild) -> Order:
        release, declaration, found = build.release, build.release.declaration, self._found[build.builder]
        recipe = {name: getattr(declaration, name) for name in ("vendor", "ops", "sanitizer", "keep_intermediates")}
        arguments = {
            "operator_dir": found["operators"]["operator_dir"],
            "release": release.id,
            "recipe": {**recipe, "soc": release.soc},
            "variables": found["variables"],
            "timeout": self.play.setting("operator_timeout", build.builder),
            "sources_checksum": file_checksum(self._archive(release)) if build.compiles else None,
        }
        files = {"sources.tar.gz": self._archive(release)} if build.compiles else {}
        return Order("kernels.build", arguments, files=files, fetch_to=self._fetched(release))

    def _keep_packages(self, answers: Answers) -> Step:
        # Without an output directory, a new package lasts until the end of the run.
        cache = PackageCache(self.play.scratch_dir if self.play.output.is_skipped else self.play.output.directory)
        for host, answer in answers.items():
            build = self._building[host]
            self._to_build.remove(build)
            try:
                if answer.failure:
                    raise AscendError(answer.failure)
                move = partial(shutil.move, self._fetched(build.release))
                self._operators.packages[build.release.id] = cache.add(
                    build.release.name, answer.values["checksum"], move
                )
            except (AscendError, OSError) as failure:
                cause = describe_controller_error(failure) if isinstance(failure, OSError) else str(failure)
                self._failed_builds.append((build, cause))
            else:
                self._changed.add(host)
                self._lines.append(f"{host}: built {build.release.name}")
        return self._build()

    def _install(self) -> Step:
        orders = {}
        for host, plan in self._operators.servers.items():
            blocked = blocked_vendors(host, plan, self._failed_builds)
            self._fail_vendors(host, blocked)
            packages, files = [], {}
            for release in plan.releases:
                vendor = release.declaration.vendor
                if vendor in blocked:
                    continue
                priority = release.declaration.priority
                packages.append(
                    {"vendor": vendor, "version": release.version, "release": release.id, "priority": priority}
                )
                if release.id in plan.missing and not self.play.check_mode:
                    package = self._operators.packages[release.id]
                    files[f"{vendor}.run"], packages[-1]["checksum"] = package.path, package.checksum
            if packages or plan.absent or not plan.files_are_current:
                arguments = {name: self._found[host]["operators"][name] for name in ("config_dir", "operator_dir")}
                arguments.update({name: self.play.setting(f"operator_{name}", host) for name in ("timeout", "prune")})
                orders[host] = Order(
                    "kernels.install", {"packages": packages, "absent": plan.absent, **arguments}, files=files
                )
        return Round("installing the packages", orders, self._report)

    def _report(self, answers: Answers) -> Step:
        for host, answer in answers.items():
            if self._take(host, answer):
                self._fail_vendors(host, answer.values["failures"])
        verb = "would change" if self.play.check_mode else "changed"
        lines = [*self._lines, f"{verb} on {len(self._changed)} of {plural(len(self.play.in_run), 'server')}"]
        return Result(lines, self._findings, next_step=NextStep("to check the cluster", "check"))

    def _take(self, host: str, answer: Answer) -> bool:
        """Whether the server has done its work. Our own messages keep their lines, which may quote a log."""
        if answer.failure:
            self._fail(host, answer.problem("") if answer.is_unreachable else answer.failure)
        elif answer.values["changed"]:
            self._changed.add(host)
        return not answer.failure

    def _fail_vendors(self, host: str, reasons: Mapping[str, str]) -> None:
        for vendor, reason in reasons.items():
            self._fail(host, f"{vendor} was not installed. {reason}")

    def _fail(self, host: str, message: str) -> None:
        self._findings.append(error("build-failed", message, "", host=host))

    def _operator_server(self, host: str) -> OperatorServer:
        found, operators = self._found[host], self._found[host]["operators"]
        return OperatorServer(
            name=host,
            declarations=self._declarations[host],
            toolchain=found["toolchain"],
            jobs=found["jobs"],
            coverage=COVERAGE in found["variables"],
            installed={vendor: Record(**record) for vendor, record in operators["installed"].items()},
            **{
                key: operators[key]
                for key in ("operator_dir", "files_are_current", "present", "needs_cleanup", "built")
            },
        )

    def _archive(self, release: Release) -> str:
        """Where the project's archive is kept. All kinds of server build from the same one."""
        return os.path.join(self.play.scratch_dir, f"{release.version}.tar.gz")

    def _fetched(self, release: Release) -> str:
        return os.path.join(self.play.scratch_dir, f"{release.id}.run")


def _sizes(found: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Each line of a server's summary, as a subject and its value."""
    return [(f"{subject}:", value) for subject, _colon, value in (line.partition(": ") for line in found["summary"])]


WORKFLOW = KernelBuild
