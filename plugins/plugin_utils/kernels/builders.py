"""What the planner knows of a server, and whether that server can build."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...module_utils.kernels.records import Record
from ...module_utils.kernels.toolchain import SANITIZER_STUBS
from .declarations import Declaration

_SANITIZER_SOCS = ("ascend310p", "ascend910b", "ascend910_93", "ascend950")


@dataclass(frozen=True)
class Server:
    """`toolchain` is as kernel_toolchain_info reports it. `installed` holds only packages whose files are whole.

    `present` names the vendors of which anything is left, `untidy` those with releases to remove, and `built` each
    vendor's last built release.
    """

    name: str
    declarations: Sequence[Declaration]
    toolchain: Mapping[str, Any]
    jobs: int
    coverage: bool
    operator_dir: str
    installed: Mapping[str, Record] = field(default_factory=dict)
    present: Collection[str] = ()
    untidy: Collection[str] = ()
    built: Mapping[str, str] = field(default_factory=dict)

    @property
    def kind(self) -> tuple[str, str, str]:
        return self.toolchain["architecture"], self.toolchain["soc"], self.toolchain["cann_version"]

    def why_no_kind(self) -> str | None:
        unknown = self.toolchain["unknown"]
        if "soc" in unknown:
            return f"The chip is unknown: {unknown['soc']}. Check the driver, or declare a ready package."
        if "cann_version" in unknown:
            return f"CANN's version is unknown: {unknown['cann_version']}. Install CANN, or declare a ready package."
        return None

    def why_no_builder(self, declaration: Declaration) -> str | None:
        tools, soc = self.toolchain["tools"], self.toolchain["soc"]
        needed = {name: tools[name] for name in ("bisheng", "ld.lld", "make", "ar")}
        missing = [name for name, path in {**needed, "set_env.sh": self.toolchain["set_env"]}.items() if not path]
        if missing:
            return f"{self.name} lacks {', '.join(missing)}. Install the CANN toolkit, make and binutils there."
        if declaration.sanitizer and soc not in _SANITIZER_SOCS:
            return f"CANN has no sanitizer for {soc}. Remove sanitizer for these servers."
        if declaration.sanitizer and soc != "ascend950" and not self.toolchain["sanitizer_stubs"]:
            stubs = f"{self.toolchain['cann_home']}/{SANITIZER_STUBS}"
            return f"{self.name} has nothing in {stubs}. Install the whole CANN toolkit, or remove sanitizer."
        return None
