"""Runs a script as a job would run: as its owner, in its image if it has one, and beside the job if that runs.

plugin_utils/launch/visits.py makes the request. Its script is the start of run.sh, and its container is docker.sh's.
"""

from __future__ import annotations

import contextlib
import os
import re
import resource
import shlex
import signal
import subprocess
import sys
from typing import IO, Any, Callable, Mapping, NamedTuple, Sequence

from .accounts import complete_launch
from .container_needs import container_needs
from .errors import AscendError
from .host import Host, on_disk
from .installation import Installation
from .packing import unpack
from .processes import MAX_OUTPUT_MIB, Process, TooMuchOutputError, end_processes, run_command
from .runs.state import base_environment, docker, engine_program
from .safe_paths import check_links, open_file

# The script holds the job's secrets, so it is not on the command line. Read whole, it leaves no input for setup to eat.
_SHELL = ["bash", "-c", 'eval "$(cat)"']
_SAID = re.compile(r"\nnpuops-inside: (\S+) ?(.*)\n")
_MARK_VARIABLE = "NPUOPS_VISIT_MARK"
_RLIMIT_LOCKS = 10
_LONGEST_SCRIPT = 1 << 20


class Outcome(NamedTuple):
    """`said` holds the script's lines for us, by their first word. `output` has that of setup only if setup failed.

    Without a `status`, `cut` says why the script was ended.
    """

    status: int | None
    cut: str
    said: dict[str, str]
    output: str


class JobEnvironment:
    """One job on this server."""

    def __init__(self, host: Host, request: Mapping[str, Any], login_uid: Callable[[], int]) -> None:
        self._host = host
        self._request = complete_launch(request, login_uid)
        check_links(host, request["directory"])
        self._directory = os.path.realpath(host.outside(request["directory"]))
        self.engine = engine_program(request["engine"]) if request["image"] else ""

    def is_deployed(self) -> bool:
        """Whether the server has the env.sh that the script sources. One that brings its variables needs none."""
        return not self._request["sources_env"] or os.path.lexists(f"{self._directory}/env.sh")

    def container_faults(self, timeout: float) -> dict[str, Any]:
        """What keeps the job's container from being the declared one. Raises TimeoutExpired."""
        if not self._request["image"]:
            return {}
        faults: dict[str, Any] = {}
        sources = map(_source_of, self._request["options"])
        missing = [path for path in sources if not (os.path.exists(path) or os.path.exists(self._host.outside(path)))]
        if missing:
            faults["no_volume"] = missing
        try:
            if self._ask_engine(timeout, "image", "inspect", "--format={{.Id}}", self._request["image"]).returncode:
                # This fails too where the daemon does not answer.
                alive = self._ask_engine(timeout, "version")
                faults["dead_engine" if alive.returncode else "no_image"] = self.hide(alive.stderr, 300)
        except OSError as error:
            faults["no_engine"] = error.strerror
        return faults

    def run(self, timeout: float) -> Outcome:
        """Ends all that the script started. For an image, `container_faults` comes first, so that nothing is pulled."""
        request, mark = self._request, int.from_bytes(os.urandom(7), "big") | 1 << 56
        here = on_disk(request["directory"]) if request["image"] else self._directory
        driver = Installation(self._host).tools[: -len("/driver/tools")]
        start = f"npuops_here={shlex.quote(here)} npuops_beside_driver={shlex.quote(on_disk(driver))}\n"
        script = os.fsencode(start) + unpack(request["script"])
        # Without this, a lost connection would end only us. It fails outside the main thread.
        with contextlib.suppress(ValueError):
            signal.signal(signal.SIGHUP, lambda *_arguments: sys.exit(1))
        if not request["image"]:
            return self._run_as_owner(mark, script, timeout)
        outcome = self._run_in_container(f"npuops-visit-{mark:x}", script, timeout)
        if outcome.status == 126 and not outcome.said:
            # The image's entry point runs a file, as bash does. That suits run.sh, but we give a command.
            outcome = self._run_in_container(f"npuops-visit-{mark:x}", script, timeout, "--entrypoint=")
        return outcome

    def hide(self, text: str, most: int, is_cut: bool = False) -> str:
        """The end of the text, without the inventory's secrets or those of the deployed scripts, which may be older."""
        if not text:
            return text
        # Imported late: a server compiles what it imports on every call, and a look that finds nothing shows no text.
        from .env_secrets import Secrets, plain_text, script_values

        values = [(name, value) for name, value in self._request["secrets"]]
        for name in ("env.sh", "run.sh", "docker.sh"):
            path = f"{self._request['directory']}/{name}"
            with contextlib.suppress(OSError, AscendError), open_file(self._host, path) as file:
                values += script_values(name, file.read(_LONGEST_SCRIPT).decode("utf-8", "replace"))
        secrets, text = Secrets(values), plain_text(text)
        return secrets.hide_in_part(text[-most:]) if is_cut or len(text) > most else secrets.hide(text)

    def _run_as_owner(self, mark: int, script: bytes, timeout: float) -> Outcome:
        owner = self._request

        def become_owner() -> None:
            # As a run's mark, this finds a process that has left our session. It is never that of a run.
            with contextlib.suppress(ValueError):
                resource.setrlimit(_RLIMIT_LOCKS, (mark, mark))
            if os.geteuid() == 0:
                os.setgroups(owner["groups"])
                os.setgid(owner["gid"])
                os.setuid(owner["uid"])
            os.chdir(owner["home"] if os.access(owner["home"], os.X_OK) else "/")

        def is_ours(process: Process) -> bool:
            return str(mark).encode() in process.read("limits") or process.has_variable(_MARK_VARIABLE, str(mark))

        variables = {"HOME": owner["home"], "USER": owner["user"], "LOGNAME": owner["user"]}
        variables.update({"PYTHONUNBUFFERED": "1", _MARK_VARIABLE: str(mark)})
        try:
            return _run(_SHELL, variables, script, timeout, preexec_fn=become_owner)
        finally:
            if owner["runs_users_code"]:
                end_processes(is_ours, patience=1)

    def _run_in_container(self, name: str, script: bytes, timeout: float, *options: str) -> Outcome:
        request = self._request
        command = ["bash", "-c", os.fsdecode(unpack(request["docker_script"])), f"{self._directory}/docker.sh"]
        command += ["--rm", "--interactive", f"--name={name}", f"--user={request['uid']}:{request['gid']}"]
        command += [f"--group-add={gid}" for gid in request["groups"] if gid != request["gid"]]
        command.append("--env=PYTHONUNBUFFERED=1")
        # Only a job on the 950 has ranks.json.
        needs = container_needs(self._host, os.path.exists(f"{self._directory}/ranks.json"))
        if request["with_npus"]:
            command += [f"--device={node}" for node in (*self._npu_nodes(), *needs["nodes"])]
        for words in (*([f"--volume={path}:{path}:ro"] for path in needs["mounts"]), *request["options"]):
            # Docker would create a path that is missing.
            if os.path.exists(_source_of(words)):
                command += words
        try:
            return _run(
                [*command, *options, request["image"], *_SHELL], {"DOCKER": self.engine}, script, timeout, cwd="/"
            )
        finally:
            # The end of the engine's client does not end its container.
            with contextlib.suppress(OSError, subprocess.SubprocessError):
                self._ask_engine(60, "rm", "--force", name)

    def _npu_nodes(self) -> list[str]:
        if self._request["devices"] is not None:
            return [f"/dev/davinci{npu}" for npu in self._request["devices"]]
        return [f"/dev/{name}" for name in self._host.names("/dev") if re.fullmatch("davinci[0-9]+", name)]

    def _ask_engine(self, timeout: float, *arguments: str) -> subprocess.CompletedProcess[str]:
        return docker(*arguments, timeout=timeout, engine=self._request["engine"])


def _source_of(option: Sequence[str]) -> str:
    """The server's path that an option of `docker run` mounts. For any other option it is /, which exists."""
    found = re.match(r"(?:-v|--volume)[= ]?(/[^:]*):", " ".join(option))
    return found[1] if found else "/"


def _nameless_file() -> IO[bytes]:
    """In memory from Python 3.8, so that it also works on a full disk."""
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("npuops"), "w+b")
    import tempfile

    return tempfile.TemporaryFile()


def _run(command: list[str], variables: Mapping[str, str], script: bytes, timeout: float, **options: Any) -> Outcome:
    status, cut = None, ""
    with _nameless_file() as source:
        source.write(script)
        source.seek(0)
        environment = {**base_environment(), **variables}
        try:
            ended = run_command(command, timeout, end_leftovers=True, env=environment, stdin=source, **options)
            status, text = ended.returncode if ended.returncode >= 0 else 128 - ended.returncode, ended.stdout
        except subprocess.TimeoutExpired as error:
            is_chatty = isinstance(error, TooMuchOutputError)
            cut = f"printed over {MAX_OUTPUT_MIB} MiB" if is_chatty else f"did not end in {timeout:g} s"
            text = error.output
        except (OSError, subprocess.SubprocessError) as error:
            raise AscendError(f"{command[0]} cannot be started: {error}.") from None
    steps = {}
    # What an image's entry point or setup prints matters only if it fails.
    for step in ("started", "entered"):
        _before, line, after = text.partition(f"\nnpuops-inside: {step}\n")
        if line:
            steps[step], text = "", after
    return Outcome(status, cut, {**dict(_SAID.findall(text)), **steps}, _SAID.sub("", text))
