"""The playbook hccl_test: runs the vendor's all-reduce on all NPUs of one job, from its first server."""

from __future__ import annotations

from dataclasses import asdict

from ..findings import error
from ..orders import Order
from ..plan.all_reduce import plan_all_reduce
from ..plan.plan import LAUNCH
from ..plan.planned_results import planned_results
from ..plan.results import published_readiness
from ..plan.starting import waiting_to_start
from ..reports.summary import NextStep, Result
from .discovery import discover, discovered_servers, plan_for
from .workflow import Answers, Round, Step, Workflow


class HcclTest(Workflow):
    SETTINGS = ("test_binary", "test_timeout", "test_floor", "mpirun")
    PLANS = True

    def begin(self) -> Step:
        return discover(self.play, [LAUNCH], self._test)

    def _test(self, answers: Answers) -> Step:
        servers = discovered_servers(self.play, answers)
        plan = plan_for(self.play, servers, [LAUNCH], protect_running_jobs=True)
        test, findings = plan_all_reduce(plan, servers)
        if not test:
            # A test that cannot run is never a pass, whatever ascend_fail_on says.
            jobs = planned_results(plan, servers)
            return Result(["the test cannot run"], findings, jobs, published_readiness(jobs, findings))
        self._to_start = waiting_to_start(plan, servers)
        arguments = {
            "directory": test.directory,
            "servers": [asdict(server) for server in test.servers],
            "binary": self.play.setting("test_binary", test.first),
            "timeout": self.play.setting("test_timeout", test.first),
            "floor": self.play.setting("test_floor", test.first),
            "mpirun": self.play.setting("mpirun", test.first),
        }
        return Round("the all-reduce test", {test.first: Order("bandwidth.all_reduce", arguments)}, self._report)

    def _report(self, answers: Answers) -> Step:
        ((host, answer),) = answers.items()
        failure = answer.failure or answer.values["failure"]
        if failure:
            return Result(["the test failed"], [error("test-failed", failure, "", host=host)])
        next_step = NextStep("to start", "start", self._to_start) if self._to_start else None
        return Result([answer.values["summary"]], next_step=next_step)


WORKFLOW = HcclTest
