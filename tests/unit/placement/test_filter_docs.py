"""The placement filters' documentation against their code."""

import inspect

import pytest
import yaml

from plugins.filter.placement import FilterModule
from tests.support.data import REPOSITORY


@pytest.mark.parametrize(("name", "function"), FilterModule().filters().items())
def test_a_filters_options_are_as_documented(name, function):
    documentation = yaml.safe_load((REPOSITORY / f"plugins/filter/{name}.yml").read_text())["DOCUMENTATION"]
    assert list(documentation["options"]) == ["_input", *list(inspect.signature(function).parameters)[1:]]
