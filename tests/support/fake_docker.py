"""A stand-in for `docker run`, as Docker's reference describes it. It needs root, and namespaces of its own.

Every image is this machine's /usr, except that those named absent are missing. It knows only the user root, and what is
written outside a volume is lost. The command is process 1, and takes all others with it. The client passes TERM on. If
the client is killed, the container lives until `rm --force`. The file `calls` gets each call's arguments.
"""

import argparse
import contextlib
import ctypes
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

CLONE_NEWPID = 0x20000000


def install(directory):
    """Returns the value for DOCKER."""
    (directory / "image").mkdir(exist_ok=True)
    docker = directory / "fake-docker"
    docker.write_text(f'#!/bin/sh\nexec unshare --mount {sys.executable} -I {__file__} {directory}/image "$@"\n')
    docker.chmod(0o755)
    return str(docker)


def calls(directory):
    return [json.loads(line) for line in (directory / "calls").read_text().splitlines()]


def mount(root, target, *arguments):
    path = Path(f"{root}{target}")
    path.mkdir(parents=True, exist_ok=True)
    subprocess.run(["mount", *arguments, path], check=True)


def make_file_system(root, options):
    os.umask(0o022)
    mount(root, "", "-t", "tmpfs", "-o", "mode=755", "tmpfs")
    for name in ("/usr", "/dev"):
        mount(root, name, "--rbind", name)
    mount(root, "/proc", "-t", "proc", "proc")
    for name in ("bin", "lib", "lib64"):
        os.symlink(f"usr/{name}", f"{root}/{name}")
    os.mkdir(f"{root}/root", 0o700)
    for tmpfs in ("/tmp", *options.tmpfs):
        mount(root, tmpfs.partition(":")[0], "-t", "tmpfs", "tmpfs")
    for volume in options.volume:
        source, target, *flags = volume.split(":")
        # The driver's files are those of a simulated server.
        if os.path.isdir(source) and not target.startswith("/usr/"):
            mount(root, target, "--bind", "-o", ",".join(flags) or "rw", source)


def run(root, arguments):
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--rm", "--interactive", action="store_true")
    parser.add_argument("--pull", choices=["always", "missing", "never"], default="missing")
    parser.add_argument("--user", "-u", default="0")
    parser.add_argument("--log-driver", "--log-opt")
    for names in ("--env -e", "--volume -v", "--tmpfs", "--device", "--group-add", "--name", "--net", "--shm-size"):
        parser.add_argument(*names.split(), action="append", default=[])
    parser.add_argument("image")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args(arguments)
    uid, _colon, gid = options.user.replace("root", "0").partition(":")
    env = {"PATH": "/usr/bin", "HOME": "/root" if uid == "0" else "/"}
    env.update(entry.split("=", 1) for entry in options.env)

    if options.image.startswith("absent"):
        print("pulling" if options.pull != "never" else f"No such image: {options.image}", file=sys.stderr)
        sys.exit(125)
    assert ctypes.CDLL(None).unshare(CLONE_NEWPID) == 0
    container = os.fork()
    if container:
        record = Path(root).with_name(f"container-{options.name[-1] if options.name else container}")
        record.write_text(str(container))
        signal.signal(signal.SIGTERM, lambda *_arguments: os.kill(container, signal.SIGTERM))
        status = os.waitstatus_to_exitcode(os.waitpid(container, 0)[1])
        record.unlink(missing_ok=True)
        sys.exit(status if status >= 0 else 128 - status)

    os.setsid()
    make_file_system(root, options)
    os.chroot(root)
    os.chdir("/")
    os.setgroups(list(map(int, options.group_add)))
    os.setgid(int(gid or 0))
    os.setuid(int(uid))
    os.execve("/usr/bin/env", ["env", *options.command], env)


def main(root, command, *arguments):
    with Path(root).with_name("calls").open("a") as file:
        file.write(json.dumps([command, *arguments]) + "\n")
    if command == "run":
        run(root, arguments)
    elif command == "image" and arguments[-1].startswith("absent"):
        sys.exit(f"Error: No such image: {arguments[-1]}")
    elif command == "rm":
        record = Path(root).with_name(f"container-{arguments[-1]}")
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            os.kill(int(record.read_text()), signal.SIGKILL)
            record.unlink()


if __name__ == "__main__":
    main(*sys.argv[1:])
