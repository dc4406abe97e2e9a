"""Loaded as sitecustomize on a simulated server: strikes an order at a chosen step, once.

A step is one of Python's audit events, so a seed finds the same moment on a fast machine and on a slow one.
"""

import atexit
import itertools
import json
import os
import signal
import subprocess
import sys
import time

HERE = os.path.dirname(__file__)


def strike(action):
    try:
        os.close(os.open(f"{HERE}/struck", os.O_CREAT | os.O_EXCL))
    except FileExistsError:
        return
    if action == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    elif action == "cut":
        subprocess.run(["ip", "link", "set", "eth0", "down"], check=True)
    else:
        while os.path.exists(f"{HERE}/order.json"):
            time.sleep(0.02)


def watch(order):
    steps, running = itertools.count(1), []

    def hook(event, arguments):
        if event == "compile" and str(arguments[1]).endswith(f".orders.{order['module']}.py"):
            running.append(True)
        if running and event == order["event"] and next(steps) == order["nth"]:
            strike(order["action"])

    sys.addaudithook(hook)
    atexit.register(sys.audit, "done")


if os.path.exists(f"{HERE}/order.json"):
    with open(f"{HERE}/order.json") as file:
        watch(json.load(file))
