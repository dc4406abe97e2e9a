"""Where the driver, the firmware and CANN are installed, and their versions."""

from __future__ import annotations

from .errors import NOT_SET, UnreadableError
from .host import Host

_DEFAULT_DIRECTORY = "/usr/local/Ascend"


class Installation:
    """The Ascend software on one server. `tools` and `libraries` are the driver's directories."""

    def __init__(self, host: Host) -> None:
        self._host = host
        # A careless container mount leaves an empty directory in this file's place.
        info = parse_info(host.read("/etc/ascend_install.info") or "")
        self._base = info.get("Driver_Install_Path_Param") or _DEFAULT_DIRECTORY
        self._firmware_base = info.get("Firmware_Install_Path_Param") or self._base
        self.tools = f"{self._base}/driver/tools"
        self.libraries = [f"{self._base}/driver/lib64/common", f"{self._base}/driver/lib64/driver"]

    def driver_version(self) -> str:
        return self._version([f"{self._base}/driver/version.info"], "Version")

    def firmware_version(self) -> str:
        return self._version([f"{self._firmware_base}/firmware/version.info"], "Version")

    def cann_version(self) -> str:
        # CANN 8.5 moved from ascend-toolkit/latest to cann. NNAE is the runtime without the development tools.
        paths = []
        for base in dict.fromkeys([self._base, _DEFAULT_DIRECTORY]):
            for directory in ("cann", "ascend-toolkit/latest"):
                for arch in ("aarch64", "x86_64"):
                    paths.append(f"{base}/{directory}/{arch}-linux/ascend_toolkit_install.info")
        paths.append(f"{self._base}/nnae/latest/ascend_nnae_install.info")
        return self._version(paths, "version")

    def _version(self, paths: list[str], key: str) -> str:
        for path in paths:
            version = parse_info(self._host.read(path) or "").get(key)
            if version:
                return version
        elsewhere = " or the other usual places" if len(paths) > 1 else ""
        raise UnreadableError(f"no version can be read from {paths[0]}{elsewhere}", cause=NOT_SET)


def parse_info(text: str) -> dict[str, str]:
    """The `key=value` lines of Huawei's .info files."""
    info = {}
    for line in text.splitlines():
        key, sign, value = line.partition("=")
        if sign:
            info[key.strip()] = value.strip()
    return info
