"""Loads ansible-playbook and the collection once, and forks a run for each client. Usage: server.py SOCKET OWNER_PID"""

import atexit
import contextlib
import gc
import importlib
import marshal
import os
import pkgutil
import selectors
import signal
import socket
import sys
from pathlib import Path

# Only modules are loaded ahead. No playbook runs here, so a run inherits no inventory, variable or warning.
PLUGINS = {
    "action": ["normal", "copy", "debug", "set_fact", "command", "fail", "assert"],
    "become": ["sudo"],
    "callback": ["default"],
    "connection": ["local", "ssh"],
    "inventory": ["host_list", "script", "auto", "yaml", "ini"],
    "shell": ["sh"],
    "strategy": ["linear"],
}


def load():
    from ansible import cli, constants
    from ansible.cli import playbook
    from ansible.plugins import loader

    # The default, a millisecond, keeps a core busy while Ansible waits.
    constants.DEFAULT_INTERNAL_POLL_INTERVAL = 0.005
    loader.init_plugin_loader()
    cli.init_plugin_loader = lambda _paths: None
    for kind, names in PLUGINS.items():
        for name in names:
            getattr(loader, f"{kind}_loader").get(name, class_only=True)
    for plugins in (loader.filter_loader, loader.test_loader):
        list(plugins.all())
    workflows = importlib.import_module("ansible_collections.npuops.ascend.plugins.plugin_utils.workflows")
    for module in pkgutil.iter_modules(workflows.__path__):
        importlib.import_module(f"{workflows.__name__}.{module.name}")
    for name in ("ansible_collections.npuops.ascend.plugins.plugin_utils.ansible_api.driver", "jsonschema"):
        importlib.import_module(name)
    return playbook.main


def serve(address, owner):
    """Returns only in a forked process, with its client's connection."""
    listener = socket.create_server(address, family=socket.AF_UNIX)
    os.dup2(2, 1)
    with listener, selectors.PollSelector() as selector:
        for source in (listener, os.pidfd_open(owner)):
            selector.register(source, selectors.EVENT_READ)
        while True:
            key = selector.select()[0][0]
            if key.fileobj is listener:
                connection = listener.accept()[0]
                pid = os.fork()
                if not pid:
                    return connection
                selector.register(os.pidfd_open(pid), selectors.EVENT_READ, (pid, connection))
            elif key.data:
                os.close(selector.unregister(key.fd).fd)
                report_exit(*key.data)
            else:
                for pid, _connection in filter(None, (one.data for one in selector.get_map().values())):
                    os.kill(pid, signal.SIGTERM)
                os._exit(0)


def report_exit(pid, connection):
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    with connection, contextlib.suppress(OSError):
        connection.sendall(b"%d" % status)


def become_client(connection, address):
    from ansible import constants

    with connection, connection.makefile("rb") as request:
        for number, stream in enumerate(socket.recv_fds(connection, 1, 3)[1]):
            os.dup2(stream, number)
            os.close(stream)
        sys.argv, directory, environment, umask = marshal.loads(request.read())
    os.chdir(directory)
    os.umask(umask)
    os.environ.clear()
    os.environ.update(environment)
    for name in ("ANSIBLE_HOME", "DEFAULT_LOCAL_TMP"):
        setattr(constants, name, constants.config.get_config_value(name, variables=vars(constants)))
    # The packed modules, without their arguments. Packing one takes half a second.
    os.makedirs(f"{address}.modules", exist_ok=True)
    os.symlink(f"{address}.modules", f"{constants.DEFAULT_LOCAL_TMP}/ansiballz_cache")


def main():
    address, owner = sys.argv[1:]
    # A run is short, and a collection would copy every page that it shares with this process.
    gc.disable()
    run = load()
    become_client(serve(address, int(owner)), address)
    # Warnings that loading has caused belong to every run.
    sys.stderr.write(Path(f"{address}.log").read_text())
    try:
        run()
    except SystemExit as ending:
        if not isinstance(ending.code, int):
            raise
        # Python's own way out would free every object first.
        atexit._run_exitfuncs()
        sys.stdout.flush()
        os._exit(ending.code)


if __name__ == "__main__":
    main()
