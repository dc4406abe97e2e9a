"""Loads ansible-playbook and the collection. No playbook runs here, so a run inherits no inventory or variable."""

import gc
import importlib
import os
import pkgutil
import sys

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
    for module in pkgutil.iter_modules(importlib.import_module(f"{OURS}.workflows").__path__):
        importlib.import_module(f"{OURS}.workflows.{module.name}")
    for name in (f"{OURS}.ansible_api.driver", "jsonschema"):
        importlib.import_module(name)
    return playbook.main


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
