"""A checkout's public names, each as one line such as `module rank_table option path`.

A default or a choice has a line of its own, so a later checkout keeps the promise if it has every recorded line.
"""

import json
import re
import runpy
import subprocess

import yaml

PREFIX = "npuops.ascend."
PLUGIN_KINDS = ("module", "filter", "inventory")

# The details of these options are Ansible's, and differ by its version.
_CONSTRUCTED = ("compose", "groups", "keyed_groups", "leading_separator", "strict", "use_extra_vars")


def public_names(controller):
    checkout = controller.checkout
    names = {*playbook_names(checkout), *role_names(checkout), *schema_names(checkout), *rule_names(checkout)}
    for kind in PLUGIN_KINDS:
        names.update(plugin_names(controller, kind))
    return names


def playbook_names(checkout):
    for path in checkout.glob("playbooks/[!_]*.yml"):
        yield f"playbook {path.stem}"
        if "ascend_hosts" in path.read_text(encoding="utf-8"):
            yield f"playbook {path.stem} variable ascend_hosts"


def role_names(checkout):
    for role in checkout.glob("roles/[!_]*"):
        if not (role / "tasks/main.yml").exists():
            continue
        yield f"role {role.name}"
        defaults, options = _role_variables(role)
        for name, value in defaults.items():
            if not name.startswith("_"):
                yield f"role {role.name} variable {name} default {_json(value)}"
        yield from _option_names(f"role {role.name} option", options)


def plugin_names(controller, kind):
    """As ansible-doc shows them."""
    directory = {"module": "modules"}.get(kind, kind)
    pattern = "[!_]*.yml" if kind == "filter" else "[!_]*.py"
    plugins = [PREFIX + path.stem for path in (controller.checkout / "plugins" / directory).glob(pattern)]
    run = controller.ansible("ansible-doc", "--json", "-t", kind, *plugins, stderr=subprocess.DEVNULL)
    assert run.status == 0, f"ansible-doc cannot show {plugins}"
    for name, page in json.loads(run.output).items():
        label = f"{kind} {name.removeprefix(PREFIX)}"
        yield label
        options = page["doc"].get("options") or {}
        if kind == "inventory":
            options = {key: {} if key in _CONSTRUCTED else option for key, option in options.items()}
        yield from _option_names(f"{label} option", options)
        yield from _return_names(f"{label} returns", page.get("return") or {})
        for index, option in enumerate(re.findall(r"\w+", str(page["doc"].get("positional", "")))):
            yield f"{label} option {option} position {index}"


def schema_names(checkout):
    for path in checkout.glob("schemas/[!_]*.json"):
        if not json.loads(path.read_bytes()).get("description", "").startswith("Private."):
            yield f"schema {path.name}"
    definitions = json.loads((checkout / "schemas/jobs.json").read_bytes())["definitions"]
    for key, shape in definitions["job"]["properties"].items():
        yield f"job key {key}"
        while "$ref" in shape:
            shape = definitions[shape["$ref"].rpartition("/")[2]]
        for value in shape.get("enum", []):
            yield f"job key {key} choice {_json(value)}"


def rule_names(checkout):
    for name in runpy.run_path(str(checkout / "plugins/plugin_utils/rules.py"))["RULES"]:
        yield f"rule {name}"


def _role_variables(role):
    """The role's defaults and the options of its argument spec, with those of the roles that it depends on."""
    defaults, options = {}, {}
    for dependency in _read_yaml(role / "meta/main.yml").get("dependencies") or []:
        name = dependency if isinstance(dependency, str) else dependency.get("role") or dependency["name"]
        inherited_defaults, inherited_options = _role_variables(role.with_name(name.removeprefix(PREFIX)))
        defaults.update(inherited_defaults)
        options.update(inherited_options)
    for path in sorted(role.glob("defaults/**/*.yml")):
        defaults.update(_read_yaml(path))
    specs = _read_yaml(role / "meta/argument_specs.yml").get("argument_specs", {})
    options.update(specs.get("main", {}).get("options") or {})
    return defaults, options


def _option_names(label, options, parent=""):
    for name, option in options.items():
        if name.startswith("_") and name != "_input":
            continue
        line = f"{label} {parent}{name}"
        yield line
        if not option.get("required"):
            yield f"{line} optional"
        if option.get("default") is not None:
            yield f"{line} default {_json(option['default'])}"
        for alias in option.get("aliases", []):
            yield f"{line} alias {alias}"
        for choice in option.get("choices") or []:
            yield f"{line} choice {_json(choice)}"
        yield from _option_names(label, option.get("suboptions") or option.get("options") or {}, f"{parent}{name}.")


def _return_names(label, values, parent=""):
    for name, value in values.items():
        yield f"{label} {parent}{name}"
        yield from _return_names(label, value.get("contains") or {}, f"{parent}{name}.")


def _read_yaml(path):
    return (yaml.safe_load(path.read_bytes()) if path.exists() else None) or {}


def _json(value):
    return json.dumps(value, sort_keys=True)
