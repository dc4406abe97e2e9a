"""Writes files on the controller, and ends a run with its findings."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ansible.utils.display import Display

from ...module_utils.host import Host
from ...module_utils.managed_file import Delivery, DesiredFile
from ..findings import ERROR, Finding, errors, join_names, plural


def write_here(
    desired: Iterable[Mapping[str, Any]], contents: Mapping[str, str], check_mode: bool, diff: bool
) -> list[dict[str, Any]]:
    delivery = Delivery(Host(), contents, os.geteuid, check_mode, diff)
    return [delivery.deliver(DesiredFile(**file)) for file in desired]


def verdict(summary: list[str], findings: Sequence[Finding], most: int | None = None) -> dict[str, Any]:
    """Lists, not one text: Ansible prints an item a line."""
    for finding in [finding for finding in findings if finding.severity != ERROR][:most]:
        Display().warning(str(finding))
    result: dict[str, Any] = {"summary": summary, "_ansible_verbose_always": True}
    faults = errors(findings)
    if faults:
        jobs = join_names(dict.fromkeys(finding.job for finding in faults if finding.job))
        message = f"{plural(len(faults), 'error')}{f' (jobs: {jobs})' if jobs else ''}; see 'errors'."
        result.update(failed=True, msg=message, errors=list(map(str, faults[:most])))
    return result
