"""A second login: the user nobody, without become. It needs root, and a cluster outside pytest's directories."""

import json
import pwd
import subprocess
import time

from plugins.module_utils.packing import pack, unpack
from plugins.plugin_utils.ansible_api.payload import packed_sources
from plugins.plugin_utils.orders import Answer
from plugins.plugin_utils.workflows.workflow import settings_for
from tests.support.data import REPOSITORY

NOBODY = pwd.getpwnam("nobody")


def let_in(made, name):
    """Gives the user a home on a server, and the right to run its tools, but none to the default directories."""
    root = made.root(name)
    for path in ("var/lib", "var/log", NOBODY.pw_dir.lstrip("/")):
        (root / path).mkdir(parents=True, exist_ok=True)
    subprocess.run(["chmod", "-R", "a+rwX", root], check=True)
    subprocess.run(["chmod", "-R", "go-w", root / "var/lib", root / "var/log"], check=True)


def as_nobody(host, order, workflow):
    """For `instead` of run_workflow. It runs the real module."""
    request = {"order": order.name, "arguments": order.arguments, **settings_for(workflow.play, host)}
    request.update(sent=time.time(), clock=time.monotonic())
    arguments = {"sources": packed_sources(order.name), "request": pack(json.dumps(request).encode())}
    module = (REPOSITORY / "plugins/modules/_call.py").read_text()
    module = module.replace("<<INCLUDE_ANSIBLE_MODULE_JSON_ARGS>>", json.dumps(arguments))
    account = {"user": NOBODY.pw_uid, "group": NOBODY.pw_gid, "extra_groups": [], "env": {"PATH": "/usr/bin:/bin"}}
    output = subprocess.check_output(["/usr/bin/python3", "-"], input=module, text=True, cwd="/", **account)
    return Answer(**json.loads(unpack(json.loads(output)["answer"])))
