"""Orders that read one file of the user's."""

from __future__ import annotations

import os

from ..model_config_file import read_model
from ..table_file import read_table_file
from .call import Call, Values


def table(call: Call, path: str, owner: str | None) -> Values:
    return read_table_file(call.host, os.path.expanduser(os.path.expandvars(path)), owner)


def model(call: Call, path: str) -> Values:
    return read_model(call.host, os.path.expanduser(os.path.expandvars(path)))
