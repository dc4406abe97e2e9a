"""Loads ansible-playbook and the collection. No playbook runs here, so a run inherits no inventory or variable."""

import gc
import importlib
import inspect
import os
import sys
from pathlib import Path

import forks

OURS = "ansible_collections.npuops.ascend.plugins.plugin_utils"
USUAL_PLUGINS = {
    "action": ["normal", "copy", "debug", "set_fact", "command", "fail", "assert"],
    "cache": ["memory"],
    "inventory": ["host_list", "script", "auto", "yaml", "ini"],
    "strategy": ["linear"],
}
LISTED_PLUGINS = ("become", "callback", "connection", "filter", "shell", "test")


def load():
    from ansible import cli, constants
    from ansible.cli import playbook
    from ansible.plugins import loader

    # The default, a millisecond, keeps a core busy while Ansible waits.
    constants.DEFAULT_INTERNAL_POLL_INTERVAL = 0.005
    loader.init_plugin_loader()
    cli.init_plugin_loader = lambda _paths: None
    for kind, names in USUAL_PLUGINS.items():
        for name in names:
            getattr(loader, f"{kind}_loader").get(name, class_only=True)
    for kind in LISTED_PLUGINS:
        list(getattr(loader, f"{kind}_loader").all(class_only=True))
    load_our_code()
    return playbook.main


def load_our_code():
    """With the tables and templates that it reads from its own files, which each task would read again."""
    import jinja2

    importlib.import_module("jsonschema")
    top = Path(importlib.import_module(OURS).__path__[0])
    values = []
    for path in sorted(top.rglob("[a-z]*.py")):
        module = importlib.import_module(".".join([OURS, *path.relative_to(top).with_suffix("").parts]))
        values += vars(module).values()
    tables = [one() for one in values if hasattr(one, "cache_info") and not inspect.signature(one).parameters]
    for environment in (one for one in (*values, *tables) if isinstance(one, jinja2.Environment) and one.loader):
        for name in environment.list_templates(["j2"]):
            if (".html" in name) == bool(environment.autoescape):
                environment.get_template(name)


def run():
    from ansible import constants

    for name in ("ANSIBLE_HOME", "DEFAULT_LOCAL_TMP"):
        setattr(constants, name, constants.config.get_config_value(name, variables=vars(constants)))
    os.symlink(packed_modules, f"{constants.DEFAULT_LOCAL_TMP}/ansiballz_cache")
    ansible_playbook()


if __name__ == "__main__":
    gc.disable()
    ansible_playbook = load()
    # They hold no arguments. Packing one takes half a second.
    packed_modules = f"{sys.argv[1]}.modules"
    os.mkdir(packed_modules)
    forks.serve(run)
