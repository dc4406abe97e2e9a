"""Asks a simulated tool each question only once for the same state. One check is 180 shell processes for each server.

The reply always comes from the real script. A call that writes, waits or plays a fault always runs.
"""

import os
import subprocess
from pathlib import Path

from plugins.module_utils.processes import run_command
from simulator import tree
from simulator.ports import STATE

TOOLS = Path(tree.__file__).with_name("tools")
_SCRIPTS = {
    tool: b"\n".join([b"#!/bin/sh", *((TOOLS / f"{name}.sh").read_bytes() for name in ("prelude", tool)), b""])
    for tool in ("hccn_tool", "npu-smi", "ip")
}
# With one of these in an NPU's state, a query reads the clock, changes the state or sleeps.
_UNSTEADY = (b"up_at=", b"rx_los_latched=", b"hccs_ping_s=")
_replies = {}


def run_or_recall(argv, timeout, **options):
    """Takes the place of `run_command` in host.py."""
    state, tool = f"{argv[0].rpartition('/usr/')[0]}/{STATE}", os.path.basename(argv[0])
    call = f"{tool} {' '.join(argv[1:])}"
    inputs = _inputs(state, tool, argv[1:], call) if _only_reads(argv[0], state, tool, call) else None
    if inputs is None or any(name in text for text in filter(None, inputs) for name in _UNSTEADY):
        return run_command(argv, timeout, **options)
    key = (tool, *argv[1:], *inputs)
    if key in _replies:
        with open(f"{state}/calls.log", "ab", buffering=0) as log:
            log.write(os.fsencode(f"{call}\n"))
    else:
        ended = run_command(argv, timeout, **options)
        _replies[key] = (ended.returncode, ended.stdout, ended.stderr)
    return subprocess.CompletedProcess(argv, *_replies[key])


def _only_reads(program, state, tool, call):
    if tool not in _SCRIPTS or " -s " in call or " -tls " in call:
        return False
    if not os.access(program, os.X_OK) or _read(program) != _SCRIPTS[tool] or _read(f"{state}/delay") != b"0\n":
        return False
    return not any(os.access(f"{state}/{name}", os.F_OK) for name in ("one_call", f"faults/{tool}", f"faults/{call}"))


def _inputs(state, tool, words, call):
    """The content of each file that the reply depends on."""
    reply = _read(f"{state}/replies/{call}")
    if reply is not None:
        return None if reply.startswith((b"hang", b"flood")) else [reply]
    if tool == "npu-smi":
        readings = sorted(os.listdir(f"{state}/readings")) if os.path.isdir(f"{state}/readings") else []
        files = [f"{state}/chips", *(f"{state}/readings/{name}" for name in readings)]
        return [" ".join(readings).encode(), *map(_read, [f"{state}/lacks", *files])]
    if tool != "hccn_tool" or len(words) < 4:
        return None
    found = [_read(f"{state}/{name}") for name in (f"npus/{words[1]}", f"readings/{words[1]}", "lacks")]
    if words[2] in ("-ping", "-hccs_ping") and len(words) > 5 and found[0]:
        book = os.fsdecode(_read(f"{state}/addresses").strip())
        pod = os.fsdecode(found[0].rpartition(b"pod='")[2].partition(b"'")[0])
        found.append(_read(f"{book}/{words[-1]}" if words[2] == "-ping" else f"{book}/{pod}-{words[5]}"))
    return found


def _read(path):
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return None
