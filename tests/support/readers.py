"""A user who copies a guide's examples, on an embedded cluster."""

import re
import shlex

import yaml

from tests.support.guides import example

_TAKE_A_ROOT = ("npu_facts", "rank_table", "rank_table_info", "cpu_binding", "memory_group", "process_affinity")


class Reader:
    """Works in a directory with the README's hosts.ini, to which the cluster's further servers are added.

    The text is changed in one way: modules, and a command's own path, get the simulated server's root prefix.
    """

    def __init__(self, made):
        self.made = made
        group = yaml.safe_load(made.inventory.read_text())["ascend"]
        listed = example("README.md", "[ascend]")
        self.save("hosts.ini", listed + "".join(f"{name}\n" for name in group["hosts"] if f"\n{name} " not in listed))
        # Not in the group's own file, which the examples write. The servers stay local under any name.
        root = str(made.root("{{ inventory_hostname }}"))
        shared = {**group["vars"], "ansible_become": False, "ascend_root": root}
        self.save("group_vars/all.yml", yaml.safe_dump(shared))

    def save(self, name, text):
        path = self.made.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    def type(self, block):
        """Runs each of the block's commands, and returns the runs. An indented line continues a command."""
        commands = [shlex.split(text, comments=True) for text in re.split(r"\n(?=\S)", block.strip())]
        return [self._run(*_under_root(argv)) for argv in commands]

    def bringup(self, *arguments):
        return self._run("ansible-playbook", "-i", "hosts.ini", "npuops.ascend.bringup", *arguments)

    def play(self, *blocks):
        """Runs lists of tasks as one play."""
        play = {"hosts": "ascend", "gather_facts": False, "tasks": yaml.safe_load("".join(blocks))}
        return self.playbook(yaml.safe_dump([play], sort_keys=False))

    def playbook(self, text):
        plays = yaml.safe_load(text)
        for play in plays:
            for name in _TAKE_A_ROOT:
                defaults = play.setdefault("module_defaults", {}).setdefault(f"npuops.ascend.{name}", {})
                defaults["root"] = "{{ ascend_root }}"
        self.save("site.yml", yaml.safe_dump(plays, sort_keys=False))
        return self._run("ansible-playbook", "-i", "hosts.ini", "site.yml")

    def _run(self, program, *arguments):
        assert program.startswith(("ansible", "npuops")), f"{program} is neither ours nor Ansible's"
        return self.made.ansible(program, *arguments)


def _under_root(argv):
    if argv[0] != "ansible" or "localhost" in argv:
        return argv
    argv = argv if "-a" in argv else [*argv, "-a", ""]
    at = argv.index("-a") + 1
    argv[at] = f"{argv[at]} root={{{{ascend_root}}}}" if "-m" in argv else f"{{{{ascend_root}}}}{argv[at]}"
    return argv
