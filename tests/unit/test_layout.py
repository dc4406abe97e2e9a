"""The rules of the layout that import-linter cannot see."""

import ast

import pytest
import yaml

from tests.support.data import REPOSITORY

PUBLIC_ANSIBLE = {
    "ansible.errors",
    "ansible.module_utils.basic",
    "ansible.module_utils.common",
    "ansible.module_utils.common.yaml",
    "ansible.module_utils.parsing.convert_bool",
    "ansible.parsing.splitter",
    "ansible.plugins.callback.default",
    "ansible.plugins.inventory",
    "ansible.plugins.lookup",
    "ansible.utils.display",
}
# Despite their underscores, Ansible's developer guide tells modules, lookups and inventory plugins to use these.
DOCUMENTED = {
    "_diff",
    "_loader",
    "_templar",
    "_read_config_data",
    "_set_composite_vars",
    "_add_host_to_composed_groups",
    "_add_host_to_keyed_groups",
}


def internals_used(source):
    """Imports of ansible-core's inner modules, its private result keys, and private attributes defined elsewhere."""
    nodes = list(ast.walk(ast.parse(source)))
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    own |= {node.attr for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)}
    own |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    used = set()
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and not node.level and node.module.split(".")[0] == "ansible":
            used |= {node.module} - PUBLIC_ANSIBLE
        elif isinstance(node, ast.Import):
            used |= {alias.name for alias in node.names if alias.name.split(".")[0] == "ansible"}
        elif isinstance(node, ast.Attribute) and node.attr.startswith("_") and not node.attr.endswith("__"):
            used |= {node.attr} - own - DOCUMENTED - {"_replace", "_asdict", "_exit"}
        elif isinstance(node, ast.Constant) and str(node.value).startswith("_ansible_"):
            used.add(node.value)
    return used


def test_only_compat_touches_the_internals_of_ansible_core():
    used = {path.name: internals_used(path.read_text()) for path in REPOSITORY.glob("plugins/**/compat.py")}
    assert {"_task", "ansible.inventory.manager", "_ansible_verbose_always"} <= used["compat.py"]
    others = [path for path in REPOSITORY.glob("plugins/**/*.py") if path.name != "compat.py"]
    assert {str(path): names for path in others if (names := internals_used(path.read_text()))} == {}


@pytest.mark.parametrize("role", sorted(REPOSITORY.glob("roles/[a-z]*")), ids=lambda role: role.name)
def test_a_role_reaches_shared_tasks_only_through_common_and_has_its_name_as_a_tag(role):
    def tasks_in(tasks):
        for task in tasks:
            yield task
            yield from tasks_in(task.get("block", []))

    for path in role.glob("tasks/*.yml"):
        for task in tasks_in(yaml.safe_load(path.read_text())):
            imported = task.get("ansible.builtin.import_role") or task.get("ansible.builtin.include_role")
            assert not imported or imported["name"] == "npuops.ascend._common"
    assert all(role.name in task["tags"] for task in yaml.safe_load((role / "tasks/main.yml").read_text()))
