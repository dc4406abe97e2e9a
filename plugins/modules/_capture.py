#!/usr/bin/python
# Copyright (c) The npuops.ascend contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _capture
short_description: Private to the playbooks; records a server's answers
description: Asks what the playbook C(check) asks, and returns the raw answers with what was parsed from them.
author: The npuops.ascend contributors (!UNKNOWN)
extends_documentation_fragment:
  - npuops.ascend.attributes.reads_only
  - npuops.ascend.server
  - npuops.ascend.server.tools
options:
  request:
    description: What to ask, as options of M(npuops.ascend._discover).
    type: dict
    required: true
"""

EXAMPLES = "# Private: use the roles."

import json
import traceback

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.capture import RecordingHost, question
from ..module_utils.errors import AscendError
from ..module_utils.packing import pack
from ..module_utils.tools import tool_arguments


def main() -> None:
    arguments = {**tool_arguments(), "request": {"type": "dict", "required": True}}
    module = AnsibleModule(arguments, supports_check_mode=True)
    options = module.params
    try:
        host = RecordingHost(options["root"], options["timeout"])
    except AscendError as error:
        module.fail_json(msg=str(error))
    try:
        parsed = question(host, options["request"])
    except AscendError as error:
        module.fail_json(msg=str(error))
    except Exception:
        # The answers that break a parser are the ones that a maintainer needs most.
        parsed = {"crash": traceback.format_exc().splitlines()}
    record = {"asked": options["request"], **host.answers, "parsed": parsed}
    text = json.dumps(record, indent=1, sort_keys=True, ensure_ascii=False) + "\n"
    module.exit_json(changed=False, record=pack(text.encode("utf-8", "backslashreplace")))


if __name__ == "__main__":
    main()
