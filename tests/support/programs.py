"""Programs that some tests need. CI has them all."""

import os
import shutil

import pytest

from simulator import ssh


def lacking(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(name):
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin") or lacking(f"{name} is not installed")


def need_namespaces():
    if ssh.obstacle():
        lacking(f"no simulated servers over SSH: {ssh.obstacle()}")
