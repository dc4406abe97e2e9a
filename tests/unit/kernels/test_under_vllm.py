"""vllm-ascend puts its bundled operators first, unless their path is in ASCEND_CUSTOM_OPP_PATH, letter for letter."""

import os
import sys

import pytest

from plugins.module_utils.kernels.scripts import operators_script
from tests.support.launches import launch

INSTALLED = "/operators/custom_transformer"


@pytest.fixture
def made(cluster):
    made = cluster({"hardware": "a2"}, ascend_framework="vllm")
    made.write()
    (made.directory / "bin").mkdir()
    (made.directory / "bin/python3").symlink_to(os.path.realpath(sys.executable))
    return made


def vllm_ascend(directory, with_operators=True):
    """A package that must not be imported, which takes long. Returns the path of its operators."""
    bundled = directory / "vllm_ascend/_cann_ops_custom/vendors/custom_transformer"
    (bundled if with_operators else bundled.parent).mkdir(parents=True)
    (directory / "vllm_ascend/__init__.py").write_text("raise SystemExit(1)")
    return str(bundled)


def install(made):
    (made.root() / "etc/npuops/operators.sh").write_text(operators_script([INSTALLED]))


def operator_path(made):
    environment = launch(made, "model", PYTHONPATH=str(made.directory / "site packages"))[1]
    return environment.get("ASCEND_CUSTOM_OPP_PATH")


def test_installed_operators_come_before_the_bundled_ones(made, monkeypatch):
    bundled = vllm_ascend(made.directory / "site packages")
    assert operator_path(made) is None

    install(made)
    # The program vllm does not import from the working directory.
    vllm_ascend(made.directory / "checkout")
    monkeypatch.chdir(made.directory / "checkout")
    assert operator_path(made) == f"{INSTALLED}:{bundled}"


def test_vllm_still_starts_where_no_bundled_operators_are_found(made):
    install(made)
    assert operator_path(made) == INSTALLED
    vllm_ascend(made.directory / "site packages", with_operators=False)
    assert operator_path(made) == INSTALLED
