"""Orders that gather evidence: of a job's failure, and of what the server's tools answer."""

from __future__ import annotations

import json
import traceback
from typing import Any, Mapping

from ..errors import AscendError
from ..packing import pack
from .call import Call, Values


def diagnose(call: Call, **request: Any) -> Values:
    from ..failure_evidence import gather_evidence

    return gather_evidence(call.host, {**request, **call.directories}, call.login_uid_if_known())


def capture(call: Call, request: Mapping[str, Any]) -> Values:
    from ..capture import RecordingHost, question

    host = RecordingHost(call.root, call.timeout, call.host.environ)
    try:
        parsed = question(host, request)
    except AscendError:
        raise
    except Exception:
        # The answers that break a parser are the ones that a maintainer needs most.
        parsed = {"crash": traceback.format_exc().splitlines()}
    record = {"asked": request, **host.answers, "parsed": parsed}
    text = json.dumps(record, indent=1, sort_keys=True, ensure_ascii=False) + "\n"
    return {"record": pack(text.encode("utf-8", "backslashreplace"))}
