"""What HCCL demands of a rank table's name and size. Both the controller and the servers check these."""

from __future__ import annotations

MIB = 1024 * 1024
HCCL_MAX_BYTES = 40 * MIB
# HCCL allows a 2.0 table 1 GiB, which would take ten times that to check.
READ_MAX_BYTES = 256 * MIB
UNCHECKABLE = f"it is larger than the {READ_MAX_BYTES // MIB} MiB that can be checked"
_MAX_PATH_BYTES = 4095


def path_problem(path: str) -> str | None:
    """Why HCCL would not open this path."""
    if "\0" in path:
        return "it holds a null character"
    if len(path.encode("utf-8", "replace")) > _MAX_PATH_BYTES:
        return f"it is longer than {_MAX_PATH_BYTES} bytes"
    if not path.endswith(".json"):
        return "it does not end in lower-case .json"
    if path.index(".json") != len(path) - len(".json"):
        return "it holds .json before its end"
    return None


def size_problem(data: bytes) -> str | None:
    """Why a file is too large to be worth parsing. HCCL measures a table without its white space."""
    if len(data) > READ_MAX_BYTES:
        return UNCHECKABLE
    if len(data) <= HCCL_MAX_BYTES or b'"rank_list"' in data:
        return None
    if len(data) - sum(map(data.count, b" \t\r\n")) > HCCL_MAX_BYTES:
        return f"it is larger than HCCL's limit of {HCCL_MAX_BYTES // MIB} MiB, white space aside"
    return None
