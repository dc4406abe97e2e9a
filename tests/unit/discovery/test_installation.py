"""Reading the install files, /dev and the PCI bus, on files that we wrote."""

import pytest

from plugins.module_utils import sysfs
from plugins.module_utils.errors import UnreadableError
from plugins.module_utils.facts import PciNpu
from plugins.module_utils.host import Host
from plugins.module_utils.installation import Installation

INSTALL_INFO = "UserName=HwHiAiUser\nDriver_Install_Path_Param=/opt/npu\nDriver_Install_Status=complete\n"


def host_with(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    return Host(str(directory))


def test_driver_and_firmware_are_read_under_the_install_path(tmp_path):
    files = {
        "etc/ascend_install.info": INSTALL_INFO,
        "opt/npu/driver/version.info": "Version=24.1.rc3.3\n",
        "opt/npu/firmware/version.info": "Version=7.5.0.1.129\npackage_version=24.1.rc3.3\n",
    }
    installation = Installation(host_with(tmp_path, files))
    assert (installation.driver_version(), installation.firmware_version()) == ("24.1.rc3.3", "7.5.0.1.129")


@pytest.mark.parametrize(
    "path",
    [
        "opt/npu/ascend-toolkit/latest/aarch64-linux/ascend_toolkit_install.info",
        "opt/npu/cann/x86_64-linux/ascend_toolkit_install.info",
        "usr/local/Ascend/cann/aarch64-linux/ascend_toolkit_install.info",
        "opt/npu/nnae/latest/ascend_nnae_install.info",
    ],
)
def test_cann_is_found_in_each_layout(tmp_path, path):
    host = host_with(tmp_path, {"etc/ascend_install.info": INSTALL_INFO, path: "version=8.1.RC1\n"})
    assert Installation(host).cann_version() == "8.1.RC1"


def test_a_directory_in_place_of_the_install_info_means_the_default_path(tmp_path):
    (tmp_path / "etc/ascend_install.info").mkdir(parents=True)
    installation = Installation(host_with(tmp_path, {"usr/local/Ascend/driver/version.info": "Version=23.0.3\n"}))
    assert installation.driver_version() == "23.0.3"
    with pytest.raises(UnreadableError, match="/usr/local/Ascend/firmware/version"):
        installation.firmware_version()


def test_device_nodes_are_in_numeric_order_without_the_other_nodes(tmp_path):
    names = ("davinci10", "davinci2", "davinci_manager", "vdavinci100")
    assert sysfs.device_nodes(host_with(tmp_path, {f"dev/{name}": "" for name in names})) == [2, 10]


def test_an_npu_on_the_bus_needs_both_its_vendor_and_its_device_id(tmp_path):
    on_bus = {
        "0000:00:00.0": ("0x19e5", "0xa120", 0),
        "0000:01:00.0": ("0x19e5", "0xd803", -1),
        "0000:02:00.0": ("0x20c6", "0xd500", 3),
        "0000:03:00.0": ("0x8086", "0xd802", 0),
    }
    files = {}
    for bus_id, values in on_bus.items():
        for name, value in zip(("vendor", "device", "numa_node"), values):
            files[f"sys/bus/pci/devices/{bus_id}/{name}"] = f"{value}\n"
    host = host_with(tmp_path, files)
    assert sysfs.pci_generations(host) == ["a3", "310p"]
    assert sysfs.pci_npus(host) == (PciNpu("0000:01:00.0", None), PciNpu("0000:02:00.0", 3))
