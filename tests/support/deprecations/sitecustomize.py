"""With this directory on PYTHONPATH, every Python process logs the deprecation warnings that the collection causes.

Python hides them by default, and Ansible drops a module's standard error. Runs on Python 3.7.
"""

import os
import warnings

KINDS = (DeprecationWarning, PendingDeprecationWarning, FutureWarning)
show = warnings.showwarning


def record(message, category, filename, lineno, file=None, line=None):
    if issubclass(category, KINDS) and ("ansible_collections/npuops/" in filename or "/npuops_server." in filename):
        with open(os.environ["NPUOPS_DEPRECATION_LOG"], "a", encoding="utf-8") as log:
            log.write(f"{filename}:{lineno}: {message}\n")
    else:
        show(message, category, filename, lineno, file, line)


warnings.showwarning = record
for kind in KINDS:
    warnings.filterwarnings("default", category=kind, module=r"(ansible_collections\.npuops|npuops_server)\.")
