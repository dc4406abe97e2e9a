"""CANN's short name for a server's chip, which is what kernels are compiled for."""

from __future__ import annotations

from .. import sysfs
from ..discovery.chips import generation_of
from ..discovery.tools import Tools
from ..errors import UnreadableError
from ..host import Host
from ..installation import Installation

# The old chip that is named plain 910B is an ascend910; an ascend910b is a 910B1 to 910B4.
SOC_OF_GENERATION = {
    "310": "ascend310",
    "310b": "ascend310b",
    "310p": "ascend310p",
    "910a": "ascend910",
    "a2": "ascend910b",
    "a3": "ascend910_93",
    "950": "ascend950",
}


def find_soc(host: Host) -> str:
    """The PCI bus comes first: it answers while the NPUs are busy or hung."""
    found: set[str | None] = set(sysfs.pci_generations(host))
    if len(found) != 1:
        found = set(map(generation_of, Tools(host, Installation(host)).chip_map().chips))
    generation = found.pop() if len(found) == 1 else None
    if generation is None:
        raise UnreadableError("'npu-smi info -m' does not show chips of one known kind")
    return SOC_OF_GENERATION[generation]
