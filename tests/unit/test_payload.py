"""The sources that go to a server with an order."""

import ast
import json

import pytest

from plugins.module_utils.packing import unpack
from plugins.plugin_utils.ansible_api.payload import packed_sources
from tests.support.data import REPOSITORY

MODULE_UTILS = REPOSITORY / "plugins/module_utils"


def imported_files(name, source):
    """By Python's own parser, where the payload uses a pattern."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and node.level:
            parts = [*name.split(".")[: -node.level], *filter(None, [node.module])]
            for path in (parts, *([*parts, alias.name] for alias in node.names)):
                if MODULE_UTILS.joinpath(*".".join(path).split(".")).with_suffix(".py").is_file():
                    yield ".".join(path)


@pytest.mark.parametrize("order", sorted(path.stem for path in MODULE_UTILS.glob("orders/[!_]*.py")))
def test_an_order_brings_every_file_that_it_imports(order):
    sources = json.loads(unpack(packed_sources(f"{order}.any")))
    needed = {file for name, source in sources.items() for file in imported_files(name, source)}
    assert {f"orders.{order}", "orders.call", *needed} == sources.keys()
