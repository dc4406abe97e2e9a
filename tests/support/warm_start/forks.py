"""A program hands its streams, directory, environment and words to a server, which forks a loaded copy to do its work.

A server lives in the directory of this file's copy, starts when it is first needed, and ends with the test session.
Every client pays for each import here, so the server's own are inside its functions.
"""

import _socket
import marshal
import os
import sys

DIRECTORY = os.path.dirname(__file__)
# Ansible reads these while it runs, or playbook_server.py does it again for each run.
PER_RUN = ("ANSIBLE_HOME", "ANSIBLE_REMOTE_TMP", "ANSIBLE_CACHE_PLUGIN_CONNECTION", "ANSIBLE_COLLECTIONS_PATH")


def hand_over(server_script, settings, **server_environment):
    """Exits as the copy does. Returns if no server can load: the program then runs as usual, and says why.

    `settings` are the variables that the server reads while it loads. Each set of them has its own server.
    """
    import _imp

    address = f"{DIRECTORY}/{_imp.source_hash(0, repr([server_script, sys.executable, settings]).encode()).hex()}"
    connection = _socket.socket(_socket.AF_UNIX)
    if connection.connect_ex(address):
        _start_server(server_script, address, {**os.environ, **server_environment})
        if connection.connect_ex(address):
            connection.close()
            return
    streams = b"".join(number.to_bytes(4, sys.byteorder) for number in range(3))
    connection.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)])
    connection.sendall(marshal.dumps((sys.argv, os.getcwd(), dict(os.environ), os.umask(0))))
    connection.shutdown(_socket.SHUT_WR)
    status = int(connection.recv(16))
    if status < 0:
        os.kill(os.getpid(), -status)
    os._exit(status)


def variables(*prefixes):
    """Those that Python reads as it starts, and those with these prefixes."""
    prefixes = ("PYTHON", "LANG", "LC_", "TZ", "HOME", "NO_COLOR", *prefixes)
    return {name: value for name, value in sorted(os.environ.items()) if name.startswith(prefixes)}


def _start_server(script, address, environment):
    import fcntl
    import subprocess

    with open(f"{address}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if os.path.exists(f"{address}.log"):
            return
        with open(f"{address}.log", "a") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": log}
            argv = [sys.executable, f"{DIRECTORY}/{script}", address]
            server = subprocess.Popen(argv, cwd=DIRECTORY, env=environment, start_new_session=True, **streams)
        # The server lets go of this pipe when it listens.
        server.stdout.read()


def serve(run):
    """Calls `run` in a forked process for each client, in that client's place."""
    import atexit
    import gc
    import threading

    address = sys.argv[1]
    # A run is short, and a collection would copy every page that it shares with the server.
    gc.disable()
    _take_the_place_of(_next_client(address))
    # Warnings that loading has caused belong to every run.
    with open(f"{address}.log") as log:
        sys.stderr.write(log.read())
    status = 0
    try:
        run()
    except SystemExit as ending:
        if not isinstance(ending.code, int):
            raise
        status = ending.code
    # As Python's own way out, which would also free every object.
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    os._exit(status)


def _next_client(address):
    """Returns only in a forked process."""
    import contextlib
    import selectors
    import signal
    import socket

    listener = socket.create_server(address, family=socket.AF_UNIX)
    os.dup2(2, 1)
    with open(f"{DIRECTORY}/owner") as owner, listener, selectors.PollSelector() as selector:
        for source in (listener, os.pidfd_open(int(owner.read()))):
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
                pid, connection = key.data
                os.close(selector.unregister(key.fd).fd)
                with connection, contextlib.suppress(OSError):
                    connection.sendall(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            else:
                # The session has ended. This process group is the server and what it has forked.
                os.killpg(os.getpid(), signal.SIGTERM)


def _take_the_place_of(connection):
    import socket

    with connection, connection.makefile("rb") as request:
        for number, stream in enumerate(socket.recv_fds(connection, 1, 3)[1]):
            os.dup2(stream, number)
            os.close(stream)
        sys.argv, directory, environment, umask = marshal.loads(request.read())
    os.chdir(directory)
    os.umask(umask)
    os.environ.clear()
    os.environ.update(environment)
