"""The command `npuops`. It builds an ansible-playbook command line, and then becomes that process.

pip installs this directory as the package `npuops`. In a checkout, `python -m cli` runs it.
"""


class UsageError(Exception):
    """Nothing is run. The message names the fix."""
