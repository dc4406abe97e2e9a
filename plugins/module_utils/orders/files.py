"""Orders that write the jobs' files and their systemd units."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

from ..errors import AscendError
from ..managed_file import Delivery, DesiredFile
from .call import Call, Values


def write(
    call: Call, files: Sequence[Mapping[str, Any]], backup: bool, launches: Mapping[str, Any] | None = None
) -> Values:
    """Gives each file's outcome, and for each job in `launches` whose unit could not be set, the cause."""
    delivery = Delivery(call.host, call.contents, call.login_uid, call.check_mode, call.diff_mode, backup)
    outcomes = [delivery.deliver(DesiredFile(**desired)) for desired in files]
    diff = [entry for outcome in outcomes for entry in outcome.get("diff", ())]
    changed = any(outcome["changed"] for outcome in outcomes)
    unit_failures = {}
    for job, planned in (launches or {}).items():
        # Imported late: a server compiles what it imports on every call, and most jobs have no unit.
        from ..runs.boot import set_unit

        try:
            unit_diff = set_unit(call.host, job, planned, call.login_uid, call.check_mode)
        except AscendError as error:
            unit_failures[job] = str(error)
        else:
            diff += unit_diff
            changed = changed or bool(unit_diff)
    return {"changed": changed, "diff": diff, "files": outcomes, "unit_failures": unit_failures}
