"""The reference as ansible-doc shows it, and its examples."""

import json
import re

import pytest
import yaml
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from jinja2 import Environment, nodes

from tests.support.data import REPOSITORY

SOURCES = {
    "module": "plugins/modules/[a-z]*.py",
    "filter": "plugins/filter/*.yml",
    "inventory": "plugins/inventory/*.py",
    "role": "roles/[a-z]*",
}
PREFIX = "npuops.ascend."
PUBLIC = {kind: sorted(PREFIX + path.stem for path in REPOSITORY.glob(pattern)) for kind, pattern in SOURCES.items()}
ROLE_SPECS = {
    path.parts[-3]: yaml.safe_load(path.read_text())["argument_specs"]["main"]
    for path in sorted(REPOSITORY.glob("roles/*/meta/argument_specs.yml"))
}


def leaves(value):
    """Each key with its value, at any depth."""
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value if isinstance(value, list) else []):
        yield key, inner
        yield from leaves(inner)


def as_argument_spec(options):
    kept = ("type", "elements", "required", "choices", "aliases")
    return {
        name: {key: option[key] for key in kept if key in option}
        | ({"options": as_argument_spec(option["suboptions"])} if "suboptions" in option else {})
        for name, option in options.items()
    }


def faults_of(given, options):
    """A templated value has no type yet, so only its name is checked."""
    spec = as_argument_spec(options)
    spec.update({name: {"type": "raw"} for name in spec if "{{" in str(given.get(name))})
    return ArgumentSpecValidator(spec).validate(given).error_messages


def filter_calls(example):
    for _key, text in leaves(example):
        if isinstance(text, str) and f"| {PREFIX}" in text:
            tree = Environment().parse(text if "{{" in text else "{{ " + text + " }}")
            yield from (call for call in tree.find_all(nodes.Filter) if call.name.startswith(PREFIX))


@pytest.mark.parametrize("kind", PUBLIC)
def test_every_page_renders_without_markup_left_over(cluster, kind):
    shown = cluster({"hardware": "none"}).ansible("ansible-doc", "-t", kind, *PUBLIC[kind])
    assert shown.status == 0
    titles = re.findall(r"^> .*?(npuops\.ascend\.\w+)", shown.output.lower(), re.MULTILINE)
    assert sorted(titles) == PUBLIC[kind]
    assert re.findall(r"\b(?:[CEMOPV]|RV)\(\S+", shown.output) == []


def test_every_plugins_examples_use_it_and_only_real_options(cluster):
    made, pages = cluster({"hardware": "none"}), {}
    for kind in ("module", "filter", "inventory"):
        output = made.ansible("ansible-doc", "--json", "-t", kind, *PUBLIC[kind]).output
        pages[kind] = json.loads(output[output.index("{\n") :])
        assert sorted(pages[kind]) == PUBLIC[kind]

    def options(kind, name):
        return pages[kind][name]["doc"]["options"]

    for name, page in pages["inventory"].items():
        assert faults_of(yaml.safe_load(page["examples"]), options("inventory", name)) == []
    for name, page in [*pages["module"].items(), *pages["filter"].items()]:
        example = yaml.safe_load(page["examples"])
        tasks = [(key, given or {}) for key, given in leaves(example) if str(key).startswith(PREFIX)]
        calls = list(filter_calls(example))
        assert name in [module for module, _given in tasks] + [call.name for call in calls]
        for module, given in tasks:
            assert faults_of(given, options("module", module)) == [], name
        for call in calls:
            assert {keyword.key for keyword in call.kwargs} <= set(options("filter", call.name)), name


@pytest.mark.parametrize("role", [role for role, spec in ROLE_SPECS.items() if "examples" in spec])
def test_a_roles_example_sets_only_real_variables(role):
    (play,) = yaml.safe_load(ROLE_SPECS[role]["examples"])
    variables = {name: option for spec in ROLE_SPECS.values() for name, option in spec["options"].items()}
    assert play["roles"] == [PREFIX + role]
    assert faults_of(play["vars"], {**variables, "ascend_jobs": {"type": "dict"}}) == []
