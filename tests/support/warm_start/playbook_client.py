"""Stands in for ansible-playbook. Its first argument is the real one."""

import os
import sys

import forks


def main():
    del sys.argv[0]
    settings = {name: value for name, value in forks.variables("ANSIBLE_").items() if name not in forks.PER_RUN}
    own = {"ANSIBLE_HOME": f"{forks.DIRECTORY}/home", "ANSIBLE_COLLECTIONS_PATH": f"{forks.DIRECTORY}/collections"}
    forks.hand_over("playbook_server.py", settings, **own)
    os.execv(sys.argv[0], sys.argv)
