"""The playbook up: bringup and start with one discovery, and between them whatever the jobs need is sent.

All that can refuse a job comes before the stop of one that runs: the plan, the copies, and a first look inside.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

from ..findings import Finding, errors
from ..jobs.job import Job
from ..orders import Order
from ..plan.code import as_after_send
from ..plan.plan import PARTS
from ..plan.results import readiness
from ..plan.up import plan_up
from ..reports.summary import Result
from ..spread.needs import Seen, as_after_copy
from .bringup import Rollout
from .discovery import chosen_jobs, discover, discovered_servers, plan_for
from .joining import alongside
from .look import judge_look, look_round
from .sending import Sending, Survey
from .spread import Spread, look_requests
from .start import Start
from .workflow import Answers, Round, Step


class Up(Start):
    SETTINGS = (*Start.SETTINGS, "backup", "args")
    SAYS_CHANGES = True

    def _discover(self) -> Round:
        return self._with_needs(discover(self.play, [*PARTS, "start"], self._plan), chosen_jobs(self.play))

    def _with_needs(self, discovery: Round, jobs: list[Job]) -> Round:
        """Also asks what the servers have of the jobs' code, models and images."""
        self._jobs = jobs
        self._seen: Seen = {}
        self._survey = Survey(self.play, jobs, compare=True)
        orders = {host: Order("spread.look", {"request": own}) for host, own in look_requests(self.play, jobs).items()}
        return self._survey.along_with(alongside(discovery, orders, self._take_seen))

    def _take_seen(self, answers: Answers) -> None:
        self._seen = {host: answer.values["seen"] for host, answer in answers.items() if not answer.failure}

    def _plan(self, answers: Answers) -> Step:
        play, jobs = self.play, chosen_jobs(self.play)
        if jobs != self._jobs:
            # A template in a job uses the facts that discovery has just set.
            return self._with_needs(Round("comparing the jobs' files", {}, partial(self._plan_after, answers)), jobs)
        servers = as_after_copy(discovered_servers(play, answers), jobs, self._seen)
        planner = partial(plan_for, play, parts=PARTS, protect_running_jobs=True)
        up = plan_up(servers, planner, self._survey.codes, self._survey.findings, play.setting("restart"))
        self._take_plan(up.start, servers)
        self._stopping = up.stopping
        self._rollout = Rollout(play, up.plan, up.servers, answers)
        self._sending = Sending(play, up.codes, up.plan.declared)
        self._results: list[Result] = []

        planned = {job.name: job.job_files for job in up.going_ahead if job.job_files}
        starting = [planned[job.name] for job in up.start.jobs if job.launches]
        self._to_look_at = {files.job.name: files.job for files in starting}
        self._look = look_round(play, starting, self._stop)
        self._versions = {name: replace(servers[name], deployed={}, ports={}) for name in self._look.orders}
        self._unsent = {own.job.name: own for own in up.codes if own.changing}
        del self._survey
        return self.call(Spread(play, [files.job for files in planned.values()], self._seen), self._look_first)

    def _plan_after(self, discovery: Answers, _answers: Answers) -> Step:
        return self._plan(discovery)

    def _look_first(self, copies: Result) -> Step:
        self._results.append(replace(copies, findings=()))
        self._refuse(copies.findings)
        self._is_copy_due = copies.changed and self.play.check_mode
        return self._look_at(self._stopping)

    def _stop(self, answers: Answers) -> Step:
        self._judge_looks(self._stopping, answers)
        if any(job not in self._waiting for job in self._stopping):
            return self._give_up()
        return self._stop_earlier_runs(self._roll_out)

    def _roll_out(self, answers: Answers) -> Step:
        self._take(answers, "stop-failed")
        if self._failures:
            self._refuse(self._failures)
            return self._give_up()
        # A start compares the job's files with the plan, on every server.
        self._rollout.checked_later = {job.name for job in self._start.jobs if len(job.launches) == len(job.hosts)}
        self._rollout.with_writes = self._send_and_look
        return self.call(self._rollout, self._start_jobs)

    def _send_and_look(self, writes: Round, blocked: set[str]) -> Round:
        refused = {finding.job for finding in errors(self._findings)}
        writes = self._sending.along_with(writes, {*blocked, *filter(None, refused)})
        if not self.play.check_mode:
            self._unsent = {}
        self._looked_at = [name for name in self._to_look_at if name in self._waiting and name not in blocked]
        self._late_looks: Answers = {}
        return alongside(writes, self._look_at(self._looked_at).orders, self._take_looks)

    def _take_looks(self, answers: Answers) -> None:
        self._late_looks = answers

    def _start_jobs(self, rollout: Result) -> Step:
        ready = readiness([replace(job, ready=True) for job in rollout.jobs], rollout.findings)
        self._results += [rollout, Result(self._sending.lines)]
        self._refuse(self._sending.findings, [name for name in ready if ready[name] is False])
        self._judge_looks(self._looked_at, self._late_looks)
        del self._rollout, self._sending, self._look, self._versions, self._late_looks
        return self._launch({})

    def _look_at(self, jobs: Collection[str]) -> Round:
        orders = {}
        for host, order in self._look.orders.items():
            looks = [look for look in order.arguments["looks"] if look["job"] in jobs and look["job"] in self._waiting]
            if looks:
                orders[host] = replace(order, arguments={"looks": looks})
        return replace(self._look, orders=orders)

    def _judge_looks(self, jobs: Collection[str], answers: Answers) -> None:
        """What is still to be sent or copied is no fault. A job that has such a gap gets a second look."""
        for start in [job for job in self._start.jobs if job.name in jobs and job.name in self._to_look_at]:
            job, hosts = self._to_look_at[start.name], [host for host in start.launches if host in answers]
            own = {}
            for host in hosts:
                look = answers[host].values.get("looks", {}).get(job.name)
                if look and job.name in self._unsent:
                    look = as_after_send(self._unsent[job.name], host, look)
                if look and job.source and self._is_copy_due:
                    look = {**look, "said": {k: v for k, v in look["said"].items() if k not in ("no-image", "no-volume")}}
                own[host] = replace(answers[host], values={"looks": {job.name: look}}) if look else answers[host]
            findings, notes = judge_look(self.play, job, hosts, own, self._versions)
            is_final = all(own[host].values.get("looks", {}).items() <= answers[host].values.get("looks", {}).items() for host in hosts)
            if is_final or errors(findings) or self.play.check_mode:
                del self._to_look_at[job.name]
                self._refuse(findings)
                self._start.notes.extend(notes)

    def _give_up(self) -> Step:
        """The plan counts on the end of a run that goes on, so nothing more of it may be done."""
        self._lines.update(dict.fromkeys(self._waiting, "left as it is, because of the errors"))
        self._results.append(Result(findings=self._rollout.planned_findings))
        return self._report(Result())

    def _report(self, diagnosis: Result) -> Result:
        result = super()._report(diagnosis)
        lines: list[str] = []
        findings: list[Finding] = []
        for part in self._results:
            lines += part.lines
            findings += part.findings
            result = replace(result, changed=result.changed or part.changed, diff=[*result.diff, *part.diff])
            result = replace(result, facts=part.facts or result.facts, warnings=[*result.warnings, *part.warnings])
        findings += [finding for finding in result.findings if finding not in findings]
        lines = [*(line for line in lines if line not in result.lines), *result.lines]
        return replace(result, lines=lines, findings=findings)


WORKFLOW = Up
