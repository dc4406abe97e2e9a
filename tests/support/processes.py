"""Real processes to pin."""

import os
import subprocess
import sys

CPUS = sorted(os.sched_getaffinity(0))
_PROGRAM = """
import sys, threading, time
held = [open(path) for path in sys.argv[1:]]
for _ in range(3):
    threading.Thread(target=time.sleep, args=[600], daemon=True).start()
print(flush=True)
time.sleep(600)
"""


def start_threaded(*open_files):
    process = subprocess.Popen([sys.executable, "-c", _PROGRAM, *open_files], stdout=subprocess.PIPE)
    process.stdout.readline()
    return process


def masks(process):
    return [os.sched_getaffinity(int(thread)) for thread in os.listdir(f"/proc/{process.pid}/task")]
