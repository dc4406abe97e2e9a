"""Everything that looks for CANN on a server finds the same one."""

import shutil
import subprocess

import pytest

from plugins.module_utils.all_reduce import SOURCE_CANN
from plugins.module_utils.host import Host
from plugins.module_utils.installation import Installation
from plugins.module_utils.kernels.toolchain import find_toolchain
from tests.support.checks import run_check
from tests.support.launches import launch

DEFAULT = "/usr/local/Ascend"
# Each package's home, install record and version. Huawei's ascend-deployer looks for the records in these places.
PACKAGES = {
    "cann": ("cann", "aarch64-linux/ascend_toolkit_install.info", "8.5.0"),
    "ascend-toolkit": ("ascend-toolkit/latest", "x86_64-linux/ascend_toolkit_install.info", "8.2.RC1"),
    "nnae": ("nnae/latest", "ascend_nnae_install.info", "8.1.RC1"),
    "nnrt": ("nnrt/latest", "aarch64-linux/ascend_nnrt_install.info", "8.0.0"),
}


def install(root, directory):
    base, _slash, package = directory.rpartition("/")
    home, record, version = PACKAGES[package]
    path = root / base[1:] / home / record
    path.parent.mkdir(parents=True)
    path.write_text(f"version={version}\n")
    (root / directory[1:] / "set_env.sh").write_text(f"export ASCEND_HOME_PATH={root}{base}/{home}\n")


def server(cluster, base, directories):
    made = cluster({"hardware": "a2"}, ascend_jobs={"default": {"framework": "custom", "command": ["torchrun"]}})
    root = made.root()
    shutil.rmtree(root / DEFAULT[1:] / "ascend-toolkit")
    if base != DEFAULT:
        shutil.copytree(root / DEFAULT[1:], root / base[1:], symlinks=True)
    (root / "etc/ascend_install.info").write_text(f"Driver_Install_Path_Param={base}\n")
    for directory in directories:
        install(root, directory)
    return made


def home_of_a_rank(root):
    """The all-reduce test has no root prefix, so the script gets one here."""
    (root / "rank.info").write_text((root / "etc/ascend_install.info").read_text().replace("=", f"={root}"))
    script = SOURCE_CANN.replace(DEFAULT, f"{root}{DEFAULT}").replace("/etc/ascend_install.info", f"{root}/rank.info")
    return subprocess.check_output(["bash", "-c", f'{script}\nprintf %s "$ASCEND_HOME_PATH"'], text=True)


@pytest.mark.parametrize(
    ("base", "directories"),
    [
        *((DEFAULT, [f"{DEFAULT}/{package}"]) for package in PACKAGES),
        (DEFAULT, [f"{DEFAULT}/{package}" for package in PACKAGES]),
        (DEFAULT, [f"{DEFAULT}/nnae", f"{DEFAULT}/nnrt"]),
        ("/opt/npu", ["/opt/npu/ascend-toolkit", f"{DEFAULT}/cann"]),
        ("/opt/npu", [f"{DEFAULT}/nnrt"]),
    ],
)
def test_facts_builds_run_sh_the_probe_and_the_all_reduce_agree(cluster, base, directories):
    made = server(cluster, base, directories)
    expected_base, _slash, package = directories[0].rpartition("/")
    home, _record, version = PACKAGES[package]
    home = f"{expected_base}/{home}"
    host = Host(str(made.root()))
    toolchain = find_toolchain(host)
    assert Installation(host).cann_version() == version
    assert (toolchain.home, toolchain.version, toolchain.set_env) == (home, version, f"{directories[0]}/set_env.sh")
    assert home_of_a_rank(made.root()) == f"{made.root()}{home}"
    made.write()
    assert launch(made)[1]["ASCEND_HOME_PATH"] == f"{made.root()}{home}"
    entries = run_check(made, job_versions=True)["versions"]
    assert [entry["versions"]["cann"] for entry in entries] == [version, version]


@pytest.mark.parametrize("leftover", ["cann/aarch64-linux", "ascend-toolkit/latest/opp"])
def test_a_directory_that_an_uninstaller_left_hides_no_cann(tmp_path, leftover):
    install(tmp_path, f"{DEFAULT}/nnrt")
    (tmp_path / DEFAULT[1:] / leftover).mkdir(parents=True)
    host = Host(str(tmp_path))
    assert Installation(host).cann_version() == find_toolchain(host).version == "8.0.0"


def test_a_build_takes_the_toolkit_even_if_jobs_get_a_runtime(cluster):
    host = Host(str(server(cluster, "/opt/npu", ["/opt/npu/nnrt", f"{DEFAULT}/cann"]).root()))
    assert (Installation(host).cann_version(), find_toolchain(host).version) == ("8.0.0", "8.5.0")
