"""Where the driver, the firmware and CANN are installed, and their versions."""

from __future__ import annotations

from .cann import DEFAULT_DIRECTORY, Cann, find_cann, parse_info
from .errors import NOT_SET, UnreadableError
from .host import Host


class Installation:
    """The Ascend software on one server. `tools` and `libraries` are the driver's directories."""

    def __init__(self, host: Host) -> None:
        self._host = host
        # A careless container mount leaves an empty directory in this file's place.
        info = parse_info(host.read("/etc/ascend_install.info") or "")
        self._base = info.get("Driver_Install_Path_Param") or DEFAULT_DIRECTORY
        self._firmware_base = info.get("Firmware_Install_Path_Param") or self._base
        self.tools = f"{self._base}/driver/tools"
        self.libraries = [f"{self._base}/driver/lib64/common", f"{self._base}/driver/lib64/driver"]

    def driver_version(self) -> str:
        return self._version(f"{self._base}/driver/version.info")

    def firmware_version(self) -> str:
        return self._version(f"{self._firmware_base}/firmware/version.info")

    def cann(self) -> list[Cann]:
        """The packages beside the driver and in the default directory. The first is the one that a job gets."""
        return find_cann(list(dict.fromkeys([self._base, DEFAULT_DIRECTORY])), self._host.read, self._host.names)

    def cann_version(self) -> str:
        found = self.cann()
        if found and found[0].version:
            return found[0].version
        place = found[0].home if found else f"{self._base}/cann or the other usual places"
        raise UnreadableError(f"no version can be read from {place}", cause=NOT_SET)

    def _version(self, path: str) -> str:
        version = parse_info(self._host.read(path) or "").get("Version")
        if not version:
            raise UnreadableError(f"no version can be read from {path}", cause=NOT_SET)
        return version
