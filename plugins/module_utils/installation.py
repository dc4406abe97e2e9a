"""Where the driver, the firmware and CANN are installed, and their versions."""

from __future__ import annotations

from .errors import NOT_SET, UnreadableError
from .host import Host

_DEFAULT_DIRECTORY = "/usr/local/Ascend"


def parse_info(text: str) -> dict[str, str]:
    """The `key=value` lines of Huawei's .info files."""
    return {key.strip(): value.strip() for key, sign, value in (ln.partition("=") for ln in text.splitlines()) if sign}


class Installation:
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
        paths = [
            f"{base}/{directory}/{arch}-linux/ascend_toolkit_install.info"
            for base in dict.fromkeys([self._base, _DEFAULT_DIRECTORY])
            for directory in ("cann", "ascend-toolkit/latest")
            for arch in ("aarch64", "x86_64")
        ]
        return self._version([*paths, f"{self._base}/nnae/latest/ascend_nnae_install.info"], "version")

    def _version(self, paths: list[str], key: str) -> str:
        for path in paths:
            version = parse_info(self._host.read(path) or "").get(key)
            if version:
                return version
        elsewhere = " or the other usual places" if len(paths) > 1 else ""
        raise UnreadableError(f"no version can be read from {paths[0]}{elsewhere}", cause=NOT_SET)
