"""Collects the jobs that the servers' variables declare, and the operator's choice among them."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ...module_utils.errors import AscendError
from ...module_utils.lists import words
from ..findings import Finding, error, join_names, short_repr, suggestion
from ..options import evaluated, host_terms, is_unset, job_keys, read_setting
from .job import DEFAULT_JOB, Declared, Job, Member

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def read_jobs(variables: Variables, select: Select) -> Declared:
    """`variables` holds each server's own, in inventory order. A job may be declared on some servers only."""
    definitions: dict[Any, Any] = {}
    declared_on: dict[Any, list[str]] = {}
    faulty: dict[str, list[Finding]] = {}
    for host, values in variables.items():
        for name, definition in _jobs_of(host, values).items():
            known = definitions.setdefault(name, definition)
            declared_on.setdefault(name, []).append(host)
            if known is not definition and known != definition:
                message = f"The job is defined differently for {declared_on[name][0]} and {host}."
                fix = "Define it once, in group_vars. For what differs by server, use ascend_devices or ascend_owner."
                faulty.setdefault(str(name), [error("job-differs", message, fix, job=str(name))])
    implicit = not definitions
    if implicit:
        definitions, declared_on = {DEFAULT_JOB: None}, {DEFAULT_JOB: list(variables)}
    jobs, outlines = [], []
    texts = [str(name) for name in definitions]
    for name, definition in definitions.items():
        if type(name) not in (str, int) or not _NAME.fullmatch(str(name)) or texts.count(str(name)) > 1:
            fix = "Use a name of its own, of up to 64 ASCII letters, digits, _ and -. Put one such as 'on' in quotes."
            faulty[str(name)] = [error("job-name", f"The job name {short_repr(name)} is no safe directory name.", fix)]
        elif str(name) not in faulty:
            reader = JobReader(str(name), variables, select)
            job = reader.read(definition, declared_on[name])
            if job:
                jobs.append(job)
            else:
                faulty[str(name)] = reader.findings
                outlines += [reader.outline] if reader.outline else []
    return Declared(jobs, faulty, implicit, outlines)


def _jobs_of(host: str, values: Mapping[str, Any]) -> dict[Any, Any]:
    jobs = evaluated(values.get("ascend_jobs"), f"{host}: ascend_jobs")
    if is_unset(jobs):
        return {}
    if not isinstance(jobs, dict):
        raise AscendError(
            f"{host}: ascend_jobs is {short_repr(jobs)}. Make it a mapping from names to jobs: {{train: {{hosts: rack1}}}}"
        )
    return jobs


def chosen_names(variables: Variables, declared: Declared) -> list[str]:
    """The jobs that ascend_only_jobs names, or all."""
    choices = {_choice(host, values): host for host, values in variables.items()}
    if len(choices) > 1:
        raise AscendError(f"ascend_only_jobs differs between {join_names(choices.values())}. Set it with -e.")
    names = next(iter(choices), ())
    for name in names:
        if name not in declared.names:
            raise AscendError(
                f"ascend_only_jobs names {short_repr(name)}, which is no job. "
                f"{suggestion(name, declared.names)}The jobs are: {join_names(declared.names)}."
            )
    return [name for name in declared.names if not names or name in names]


def _choice(host: str, values: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(sorted(set(words(evaluated(values.get("ascend_only_jobs"), f"{host}: ascend_only_jobs")))))


Variables = Mapping[str, Mapping[str, Any]]
# From hosts, groups and patterns to host names. Raises AscendError.
Select = Callable[[Sequence[str]], list[str]]

_OWN_KEYS = ("hosts", "state")
_CLAIM_KEYS = ("hosts", "devices", "state")
_SERVER_KEYS = ("devices", "owner", "group", "env")


class JobReader:
    def __init__(self, name: str, variables: Variables, select: Select) -> None:
        self.findings: list[Finding] = []
        # A faulty job's servers and NPUs, unless the fault lies in these.
        self.outline: Job | None = None
        self._vague = False
        self._name = name
        self._variables = variables
        self._select = select
        self._read: dict[tuple[str, str], Any] = {}

    def read(self, definition: Any, declared_on: list[str]) -> Job | None:
        """None if there are findings."""
        own = self._own_settings(definition)
        hosts = self._hosts(own["hosts"], "hosts") if own.get("hosts") else declared_on
        for host in hosts:
            if host not in self._variables:
                fix = "Add it to the group ascend (or to ascend_hosts), or take it out of the job."
                self._refuse("unknown-host", "The server is not among the play's hosts.", fix, host)
        hosts = [host for host in hosts if host in self._variables]
        if own.get("state") == "absent":
            job = Job(self._name, tuple(map(Member, hosts)), "absent", names_hosts="hosts" in own)
            return None if self.findings else job
        shared_keys = [key for key in job_keys() if key not in (*_OWN_KEYS, *_SERVER_KEYS)]
        shared = {key: own[key] if key in own else self._agreed(key, hosts) for key in shared_keys}
        shared["logical_super_pods"] = self._pods(shared["logical_super_pods"] or {})
        members = self._members(own, hosts)
        if self.findings:
            vague = self._vague or any(finding.rule == "unknown-host" for finding in self.findings)
            self.outline = None if vague else Job(self._name, members)
            return None
        given = {key: value for key, value in shared.items() if value is not None}
        return Job(self._name, members, names_hosts="hosts" in own, **given)

    def _own_settings(self, definition: Any) -> dict[str, Any]:
        if not isinstance(definition, (dict, type(None))):
            self._refuse("bad-setting", f"The job is {short_repr(definition)}.", "Make it a mapping: {hosts: [a, b]}")
            self._vague = True
            return {}
        own = {}
        for key, value in (definition or {}).items():
            if key not in job_keys():
                nearest = suggestion(str(key).lower().removeprefix("ascend_"), job_keys())
                self._vague |= not nearest or any(f" {name}?" in nearest for name in _CLAIM_KEYS)
                fix = f"{nearest}The keys are: {', '.join(job_keys())}."
                self._refuse("unknown-key", f"The key {short_repr(key)} is unknown.", fix)
            # Left empty by mistake, these two would claim every server or every NPU.
            elif key in ("hosts", "devices") or not is_unset(value):
                own[key] = self._setting(key, value, key)
        return own

    def _members(self, own: dict[str, Any], hosts: list[str]) -> tuple[Member, ...]:
        if isinstance(own.get("devices"), dict):
            for host in sorted(set(own["devices"]) - set(hosts)):
                fix = f"{suggestion(host, hosts)}Name only the job's servers there."
                self._refuse("unknown-host", f"devices names {short_repr(host)}, which is not in the job.", fix)
        return tuple(Member(host, *(self._for_server(key, own, host) for key in _SERVER_KEYS)) for host in hosts)

    def _for_server(self, key: str, own: dict[str, Any], host: str) -> Any:
        given = own.get(key)
        if key in own and (not isinstance(given, dict) or host in given):
            return given[host] if isinstance(given, dict) else given
        value = self._variable(key, host)
        if isinstance(value, dict) and host in value:
            return value[host]
        # Left out of a mapping by mistake, a server would give all of its NPUs.
        if isinstance(value, dict) or (value is None and isinstance(given, dict)):
            self._refuse(
                "unknown-host", "The mapping of devices lacks the server.", "Add it, with its ids or all.", host
            )
            return None
        return value

    def _agreed(self, key: str, hosts: list[str]) -> Any:
        values = [self._variable(key, host) for host in hosts]
        other = next((n for n, value in enumerate(values) if value != values[0]), None)
        if other is not None and not self.findings:
            message = f"ascend_{key} is {short_repr(values[0])} on {hosts[0]} and {short_repr(values[other])} on {hosts[other]}."
            self._refuse("setting-differs", message, f"Give the job's servers one value, or set {key} in the job.")
        return values[0] if values else None

    def _variable(self, key: str, host: str) -> Any:
        value = self._variables[host].get(f"ascend_{key}")
        if is_unset(value):
            return None
        # A group's value is read, and reported, once.
        memo = (key, repr(value))
        if memo not in self._read:
            self._read[memo] = self._setting(key, value, f"ascend_{key}", host)
        return self._read[memo]

    def _setting(self, key: str, value: Any, label: str, host: str | None = None) -> Any:
        try:
            return read_setting(key, value, label)
        except AscendError as failure:
            self._refuse("bad-setting", str(failure), "", host)
            self._vague |= key in _CLAIM_KEYS
            return None

    def _pods(self, pods: dict[Any, Any]) -> tuple[tuple[str, tuple[str, ...]], ...]:
        return tuple((str(name), tuple(self._hosts(hosts, f"Pod {name}"))) for name, hosts in pods.items())

    def _hosts(self, value: str | list[Any], label: str) -> list[str]:
        terms = host_terms(value)
        try:
            hosts = self._select(terms)
        except AscendError as failure:
            self._refuse("unknown-host", f"{label}: {failure}", "")
            return []
        if not hosts:
            self._refuse("unknown-host", f"{label}: {join_names(terms)} leaves no server.", "Correct the pattern.")
        return hosts

    def _refuse(self, rule: str, message: str, fix: str, host: str | None = None) -> None:
        self.findings.append(error(rule, message, fix, job=self._name, host=host))
