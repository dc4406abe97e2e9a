"""Runs a script where a job would run: as its owner, and in its image if it has one."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import tempfile
from typing import Any, Mapping

from .errors import AscendError
from .host import Host
from .processes import MAX_OUTPUT_MIB, TooMuchOutputError, run_command
from .runs.state import base_environment, docker
from .software_probe import MARK

_TAIL = 1 << 16
# The script holds the job's env, so it is not on the command line. Read whole, it leaves no input for setup to eat.
_SHELL = ["bash", "-c", 'eval "$(cat)"']


def read_job_versions(host: Host, probe: Mapping[str, Any], script: bytes, timeout: float) -> dict[str, Any]:
    """Either `versions`, or an `error` with the end of the `output`. `probe` holds the owner's account."""
    if not probe["image"]:
        environment = {"HOME": probe["home"], "USER": probe["user"], "LOGNAME": probe["user"]}
        environment["NPUOPS_ROOT"] = host.outside("/").rstrip("/")
        return _run(_SHELL, environment, probe, script, timeout)

    name = f"npuops-versions-{os.urandom(6).hex()}"
    try:
        # `docker run` would try to pull, and only Docker 20.10 and later can be told not to.
        found = docker("image", "inspect", "--format={{.Id}}", probe["image"], timeout=timeout)
    except (OSError, subprocess.SubprocessError) as error:
        raise AscendError(f"Docker does not work here: {error}") from None
    if found.returncode:
        return {"error": f"the image {probe['image']} cannot be used", "output": found.stderr}
    command = [os.environ.get("DOCKER") or "docker", "run", "--rm", "--interactive", "--net=host", f"--name={name}"]
    command.append(f"--user={probe['uid']}:{probe['gid']}")
    command += [f"--group-add={gid}" for gid in probe["groups"] if gid != probe["gid"]]
    if probe["uid"]:
        # Docker gives a uid that the image does not know no name, and / as its home.
        command += ["--tmpfs=/npuops-home:exec,mode=1777", "--env=HOME=/npuops-home"]
        command += [f"--env={name}={probe['user']}" for name in ("USER", "LOGNAME")]
    mounts = [("--volume", f"{path}:{path}:ro") for path in probe["mounts"]]
    for option, value in (*mounts, *probe["options"]):
        # Docker would create a path that is missing, and a check changes nothing.
        is_path = option in ("-v", "--volume") and value.startswith("/") and ":" in value
        if not is_path or os.path.exists(value.partition(":")[0]):
            command += [f"{option}={value}"] if option.startswith("--") else [option, value]
    try:
        return _run([*command, probe["image"], *_SHELL], {}, None, script, timeout)
    finally:
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            docker("rm", "--force", name, timeout=timeout)


def _run(
    command: list[str], variables: Mapping[str, str], account: Mapping[str, Any] | None, script: bytes, timeout: float
) -> dict[str, Any]:
    def become_owner() -> None:
        if account and os.geteuid() == 0:
            os.setgroups(account["groups"])
            os.setgid(account["gid"])
            os.setuid(account["uid"])
        os.chdir(account["home"] if account and os.access(account["home"], os.X_OK) else "/")

    environment = {**base_environment(), **variables}
    with tempfile.TemporaryFile() as source:
        source.write(script)
        source.seek(0)
        try:
            ended = run_command(
                command, timeout, end_leftovers=True, env=environment, stdin=source, preexec_fn=become_owner
            )
        except subprocess.TimeoutExpired as error:
            problem = f"did not end in {timeout:g} s (ascend_tool_timeout)"
            if isinstance(error, TooMuchOutputError):
                problem = f"printed over {MAX_OUTPUT_MIB} MiB"
            return {"error": f"the script {problem}", "output": error.output[-_TAIL:]}
        except (OSError, subprocess.SubprocessError) as error:
            raise AscendError(f"{command[0]} cannot be started: {error}") from None
    text = ended.stdout[-_TAIL:]
    if MARK in text:
        with contextlib.suppress(ValueError):
            return {"versions": json.loads(text.rpartition(MARK)[2].partition("\n")[0])}
    return {"error": f"the script ended with exit status {ended.returncode}", "output": text}
