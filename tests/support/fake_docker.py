"""A stand-in for `docker run`, as Docker's reference describes it. It needs root, and a mount namespace of its own.

The image is this machine's /usr. It knows only the user root, and what is written outside a volume is lost.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path


def install(directory):
    """Returns the value for DOCKER."""
    (directory / "image").mkdir(exist_ok=True)
    docker = directory / "fake-docker"
    docker.write_text(f'#!/bin/sh\nexec unshare --mount {sys.executable} -I {__file__} {directory}/image "$@"\n')
    docker.chmod(0o755)
    return str(docker)


def mount(root, target, *arguments):
    path = Path(f"{root}{target}")
    path.mkdir(parents=True, exist_ok=True)
    subprocess.run(["mount", *arguments, path], check=True)


def make_file_system(root, options):
    os.umask(0o022)
    mount(root, "", "-t", "tmpfs", "-o", "mode=755", "tmpfs")
    for name in ("/usr", "/dev", "/proc"):
        mount(root, name, "--rbind", name)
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
    parser.add_argument("--rm", action="store_true")
    parser.add_argument("--user", "-u", default="0")
    for names in ("--env -e", "--volume -v", "--tmpfs", "--device", "--group-add", "--name", "--net", "--shm-size"):
        parser.add_argument(*names.split(), action="append", default=[])
    parser.add_argument("image")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args(arguments)
    uid, _colon, gid = options.user.replace("root", "0").partition(":")
    env = {"PATH": "/usr/bin", "HOME": "/root" if uid == "0" else "/"}
    env.update(entry.split("=", 1) for entry in options.env)

    make_file_system(root, options)
    os.chroot(root)
    os.chdir("/")
    os.setgroups(list(map(int, options.group_add)))
    os.setgid(int(gid or 0))
    os.setuid(int(uid))
    os.execve("/usr/bin/env", ["env", *options.command], env)


if __name__ == "__main__" and sys.argv[2] == "run":
    run(sys.argv[1], sys.argv[3:])
