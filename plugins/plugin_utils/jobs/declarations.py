"""Collects the jobs that the servers' variables declare, and the operator's choice among them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ...module_utils.errors import AscendError
from ...module_utils.lists import words
from ..findings import Finding, error, listed, shown, suggestion
from .job import DEFAULT_JOB, Declared
from .reader import JobReader, Select, Variables
from .settings import evaluated, is_unset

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
            faulty[str(name)] = [error("job-name", f"The job name {shown(name)} is no safe folder name.", fix)]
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
            f"{host}: ascend_jobs is {shown(jobs)}. Make it a mapping from names to jobs: {{train: {{hosts: rack1}}}}"
        )
    return jobs


def chosen_names(variables: Variables, declared: Declared) -> list[str]:
    """The jobs that ascend_only_jobs names, or all."""
    choices = {_choice(host, values): host for host, values in variables.items()}
    if len(choices) > 1:
        raise AscendError(f"ascend_only_jobs differs between {listed(choices.values())}. Set it with -e.")
    names = next(iter(choices), ())
    for name in names:
        if name not in declared.names:
            raise AscendError(
                f"ascend_only_jobs names {shown(name)}, which is no job. "
                f"{suggestion(name, declared.names)}The jobs are: {listed(declared.names)}."
            )
    return [name for name in declared.names if not names or name in names]


def _choice(host: str, values: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(sorted(set(words(evaluated(values.get("ascend_only_jobs"), f"{host}: ascend_only_jobs")))))
