"""Stands in for ansible-playbook. Its first argument is the real one."""

import os
import sys

import forks

# Ansible reads these while it runs, or the server does it again for each run.
PER_RUN = ("ANSIBLE_HOME", "ANSIBLE_REMOTE_TMP", "ANSIBLE_CACHE_PLUGIN_CONNECTION", "ANSIBLE_COLLECTIONS_PATH")
COLLECTIONS = f"{forks.DIRECTORY}/collections"


def is_like_other_runs(settings):
    if "ANSIBLE_CONFIG" in settings or os.path.exists("ansible.cfg") or os.path.exists("library"):
        return False
    if any(os.getcwd() in value for value in settings.values()) or any(map(os.isatty, range(3))):
        return False
    return code_in(os.environ.get("ANSIBLE_COLLECTIONS_PATH", "")) == code_in(COLLECTIONS)


def code_in(paths):
    found = set()
    for path in paths.split(":"):
        for namespace in entries(f"{path}/ansible_collections"):
            for collection in entries(namespace):
                found.update(os.path.realpath(f"{collection}/{part}") for part in ("playbooks", "plugins", "roles"))
    return found


def entries(directory):
    return [entry.path for entry in os.scandir(directory)] if os.path.isdir(directory) else []


def main():
    del sys.argv[0]
    settings = {name: value for name, value in forks.variables("ANSIBLE_", "NO_COLOR").items() if name not in PER_RUN}
    if is_like_other_runs(settings):
        home = f"{forks.DIRECTORY}/home"
        forks.hand_over("playbook_server.py", settings, ANSIBLE_HOME=home, ANSIBLE_COLLECTIONS_PATH=COLLECTIONS)
    os.execv(sys.argv[0], sys.argv)
