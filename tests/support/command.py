"""The command npuops from the checkout, as a user's shell finds it."""

import os
import sys
from pathlib import Path

from tests.support.data import REPOSITORY


def write_command(script):
    script.parent.mkdir(exist_ok=True)
    code = f"import sys; sys.path.insert(0, {str(REPOSITORY)!r}); from cli.__main__ import main; sys.exit(main())"
    script.write_text(f"#!{sys.executable}\n{code}\n")
    script.chmod(0o755)


def link_collection(directory):
    """Makes the directory one for ANSIBLE_COLLECTIONS_PATH, and returns it."""
    linked = directory / "ansible_collections/npuops/ascend"
    if not linked.exists():
        linked.mkdir(parents=True)
        for name in ("galaxy.yml", "meta", "playbooks", "plugins", "roles", "schemas", "templates"):
            (linked / name).symlink_to(REPOSITORY / name)
    return directory


def install_command(directory):
    """Returns the environment of a user whose home is the directory, and who has only npuops and Ansible."""
    script = directory / "bin/npuops"
    write_command(script)
    path = os.pathsep.join([str(script.parent), str(Path(sys.executable).parent), os.defpath])
    return {"HOME": str(directory), "LANG": "C.UTF-8", "PATH": path}
