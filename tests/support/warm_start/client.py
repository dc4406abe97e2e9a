"""Stands in for ansible-playbook: hands its streams, directory, environment and words to a server, and waits.

Usage: client.py REAL_PROGRAM DIRECTORY OWNER_PID ARGUMENT...
Ansible reads its settings while it loads, so each set of settings has its own server.
"""

# Not socket, which takes longer to import than all the rest.
import _socket
import fcntl
import marshal
import os
import sys
import zlib

REAL, DIRECTORY, OWNER, *ARGUMENTS = sys.argv[1:]
# Ansible reads these while it runs, or the server does it again for each run.
PER_RUN = ("ANSIBLE_HOME", "ANSIBLE_REMOTE_TMP", "ANSIBLE_CACHE_PLUGIN_CONNECTION", "ANSIBLE_COLLECTIONS_PATH")


def shared_settings():
    """What Python and Ansible read while they load. None if no other test can have the same."""
    settings = {
        name: value
        for name, value in sorted(os.environ.items())
        if name.startswith(("ANSIBLE_", "PYTHON", "LANG", "LC_", "HOME", "NO_COLOR", "TZ")) and name not in PER_RUN
    }
    has_file = "ANSIBLE_CONFIG" in settings or os.path.exists("ansible.cfg") or os.path.exists("library")
    if has_file or any(os.getcwd() in value for value in settings.values()) or any(map(os.isatty, range(3))):
        return None
    is_our_code = code_in(os.environ.get("ANSIBLE_COLLECTIONS_PATH", "")) == code_in(f"{DIRECTORY}/collections")
    return settings if is_our_code else None


def code_in(paths):
    found = set()
    for path in paths.split(":"):
        for namespace in entries(f"{path}/ansible_collections"):
            for collection in entries(namespace):
                found.update(os.path.realpath(f"{collection}/{part}") for part in ("playbooks", "plugins", "roles"))
    return found


def entries(directory):
    return [entry.path for entry in os.scandir(directory)] if os.path.isdir(directory) else []


def connect(settings):
    """None if the server could not load: the real program then says why."""
    address = f"{DIRECTORY}/{zlib.crc32(repr(settings).encode()):x}"
    connection = _socket.socket(_socket.AF_UNIX)
    with open(f"{address}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not os.path.exists(f"{address}.log"):
            start_server(address)
    return None if connection.connect_ex(address) else connection


def start_server(address):
    import subprocess

    home = f"{address}.home"
    environment = {**os.environ, "ANSIBLE_HOME": home, "ANSIBLE_COLLECTIONS_PATH": f"{DIRECTORY}/collections"}
    argv = [sys.executable, f"{os.path.dirname(__file__)}/server.py", address, OWNER]
    with open(f"{address}.log", "a") as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": log}
        # The server lets go of this pipe when it listens.
        subprocess.Popen(argv, cwd=DIRECTORY, env=environment, **streams).stdout.read()


def main():
    settings = shared_settings()
    connection = None if settings is None else connect(settings)
    if connection is None:
        os.execv(REAL, [REAL, *ARGUMENTS])
    streams = b"".join(number.to_bytes(4, sys.byteorder) for number in range(3))
    connection.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)])
    connection.sendall(marshal.dumps(([REAL, *ARGUMENTS], os.getcwd(), dict(os.environ), os.umask(0))))
    connection.shutdown(_socket.SHUT_WR)
    status = int(connection.recv(16))
    if status < 0:
        os.kill(os.getpid(), -status)
    os._exit(status)


if __name__ == "__main__":
    main()
