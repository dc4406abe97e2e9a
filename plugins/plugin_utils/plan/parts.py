"""The parts of a bring-up. Each is named after the role that does it alone."""

from __future__ import annotations

NETWORK = "npu_network"
TUNING = "host_tuning"
TABLE = "rank_table"
CPUS = "cpu_binding"
MEMORY = "memory_group"
LAUNCH = "launch"

FILE_PARTS = (TABLE, CPUS, MEMORY, LAUNCH)
PARTS = (NETWORK, TUNING, *FILE_PARTS)
