"""Writes env.sh, run.sh and docker.sh. Every value goes through shlex.quote, so it stays text."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from shlex import quote
from typing import Any

from . import environment
from .environment import Placement

_PARTS = Path(__file__).resolve().parents[3] / "templates" / "launch"
# Left from another job's env.sh, these would silently apply to this one.
_STALE = ("RANK_TABLE_FILE", "RANKTABLEFILE", "RESOURCE_CONFIG_PATH", "CPU_AFFINITY_CONF", "HCCL_NPU_SOCKET_PORT_RANGE")


def env_script(place: Placement, directory: str) -> bytes:
    job_server, named, values = place.job_server, environment.files(place), environment.variables(place)
    on_host = sorted(
        (one for one in job_server.facts.devices if one.physical_id is not None), key=lambda one: one.logic_id or 0
    )
    stale = [name for name in _STALE if name not in named and name not in values]
    settings = {
        "npuops_folder": directory,
        "npuops_server_npus": " ".join(str(device.physical_id) for device in on_host),
        "npuops_job_npus": " ".join(map(str, job_server.devices)),
    }
    return _script(
        ["# shellcheck shell=sh", _header(place, "For `source`.")],
        _assignments(settings),
        [
            f"export ASCEND_RT_VISIBLE_DEVICES={','.join(str(device.logic_id) for device in job_server.devices.values())}"
        ],
        [_part("env")],
        [f'export {name}="$NPUOPS_JOB_DIR/{file}"' for name, file in named.items()],
        [f"unset {' '.join(stale)}"] if stale else [],
        _assignments({"NPUOPS_SET": " ".join(name for name in values if name not in place.own), **values}, "export "),
    )


def run_script(place: Placement, arguments: Mapping[str, Any]) -> bytes:
    """`arguments` holds what the framework's part of the script needs."""
    framework = place.job.framework
    return _script(
        ["#!/usr/bin/env bash", _header(place, f"Starts {framework} on this server.")],
        [_part("run")],
        _assignments(arguments),
        [_part(framework)],
    )


def docker_script(place: Placement, directory: str, needs: Mapping[str, Sequence[str]]) -> bytes:
    nodes = [*(f"/dev/davinci{npu}" for npu in place.job_server.devices), *needs.get("nodes", ())]
    settings = {
        "folder": directory,
        "config_dir": posixpath.dirname(directory),
        "devices": [f"--device={node}" for node in nodes],
        "mounts": [f"--volume={path}:{path}:ro" for path in needs.get("mounts", ())],
    }
    return _script(
        ["#!/usr/bin/env bash", _header(place, "Starts a container: docker.sh [OPTION...] IMAGE [COMMAND...]")],
        _assignments(settings),
        [_part("docker")],
    )


def _header(place: Placement, purpose: str) -> str:
    return f"# Written by npuops.ascend for the job {place.job.name}; edits are overwritten.\n# {purpose}"


def _assignments(values: Mapping[str, Any], prefix: str = "") -> list[str]:
    lines = []
    for name, value in values.items():
        text = _word(value)
        # To shellcheck, text that looks like shell code is a mistake.
        marks = ["# shellcheck disable=SC1003,SC1110,SC1111,SC1112,SC2016,SC2088,SC2089,SC2090"]
        lines += [*(marks if _looks_like_code(text) else []), f"{prefix}{name}={text}"]
    return lines


def _word(value: Any) -> str:
    if isinstance(value, list):
        return "(" + "".join(f"\n    {quote(item)}" for item in value) + "\n)"
    word = quote(json.dumps(value) if isinstance(value, dict) else value)
    return f"'{word}'" if word.startswith("=") else word


def _looks_like_code(text: str) -> bool:
    return not text.isascii() or any(sign in text for sign in '$`\\"~')


@cache
def _part(name: str) -> str:
    return (_PARTS / f"{name}.sh.in").read_text(encoding="utf-8").rstrip("\n")


def _script(*sections: list[str]) -> bytes:
    return ("\n\n".join("\n".join(lines) for lines in sections if lines) + "\n").encode("utf-8", "surrogateescape")
