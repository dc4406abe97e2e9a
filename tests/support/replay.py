"""Puts a capture through today's parsers, and shows what they read differently.

python -m tests.support.replay capture.tar.gz
"""

import difflib
import json
import os
import sys
import tarfile
import tempfile
from unittest import mock

from plugins.module_utils.capture import question
from plugins.module_utils.errors import HungError, UnreadableError
from plugins.module_utils.host import Host, Reply


class ReplayedHost(Host):
    def __init__(self, empty_directory, record):
        super().__init__(empty_directory, environ=record["environment"])
        self._record = record
        self._attempts = {command: list(attempts) for command, attempts in record["commands"].items()}

    def read(self, path):
        lines = self._record["files"].get(path)
        return None if lines is None else "\n".join(lines)

    def names(self, directory):
        return self._record["folders"].get(directory, [])

    def find_tool(self, name, first=()):
        return self._record["tools"].get(name)

    def run(self, argv):
        command = " ".join([os.path.basename(argv[0]), *argv[1:]])
        attempts = self._attempts.get(" ".join(argv))
        if not attempts:
            raise UnreadableError(f"'{command}' is not in the capture")
        attempt = attempts.pop(0) if len(attempts) > 1 else attempts[0]
        if "failure" in attempt:
            raise (HungError if attempt["hung"] else UnreadableError)(attempt["failure"], attempt["fix"])
        return Reply(command, attempt["status"], "\n".join(attempt["output"]))


def read_archive(path):
    """Each file's content, by its name under capture/. Nothing is unpacked to disk."""
    with tarfile.open(path) as archive:
        files = [member for member in archive if member.isfile()]
        return {member.name.removeprefix("capture/"): json.load(archive.extractfile(member)) for member in files}


def replay(record):
    # The one fact that does not come through the host.
    machine = (record["parsed"].get("facts", {}).get("cpus") or {}).get("architecture", "")
    with tempfile.TemporaryDirectory() as empty, mock.patch("platform.machine", return_value=machine):
        return json.loads(json.dumps(question(ReplayedHost(empty, record), record["asked"])))


def main(path):
    differs = False
    for name, record in read_archive(path).items():
        if name.startswith("servers/"):
            then, now = (json.dumps(one, indent=1, sort_keys=True) for one in (record["parsed"], replay(record)))
            changes = difflib.unified_diff(then.splitlines(), now.splitlines(), name, "replayed", lineterm="")
            print("\n".join(changes) or f"{name}: the same")
            differs |= then != now
    return int(differs)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
