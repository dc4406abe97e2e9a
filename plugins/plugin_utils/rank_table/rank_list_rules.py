"""HCCL's rules for a 2.0 table (Ascend 950). They come from its source alone, so they carry no error codes."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..cluster import parse_address
from ..findings import Finding, minority, short_repr
from .values import Node, check_length, check_range, check_ranks

# The local_id of a spare NPU.
_SPARE = 64
_NET_TYPES = ("TOPO_FILE_DESC", "CLOS", "1DMESH", "2DMESH", "A3_SERVER", "A2_AX_SERVER")
_RANK_RANGES = (("device_id", 0, 64), ("local_id", 0, _SPARE), ("device_port", 1, 65535), ("host_port", 1, 65535))


def check_rank_list(table: Node) -> Iterator[Finding]:
    ranks = [Node(rank.fields, rank.path, device=rank.integer("device_id")) for rank in table.children("rank_list")]
    stated = table.integer("rank_count")
    actual = table.length("rank_list")
    yield from check_range(table, "rank_count", stated, 1, 65536)
    if None not in (stated, actual) and stated != actual:
        message = f"rank_count is {short_repr(stated)}, but the ranks come to {actual}."
        yield table.error("rank_count", "wrong-count", message, "Correct it.")
    yield from _one_of(table, "detour", ("true", "false"))
    yield from check_ranks([(rank, rank.integer("rank_id")) for rank in ranks], None)
    yield from _spares(ranks)
    for rank in ranks:
        yield from _rank(rank)
    yield from _address_counts(ranks)


def _spares(ranks: list[Node]) -> Iterator[Finding]:
    used = {rank.integer("local_id") for rank in ranks} - {None}
    spares = [rank for rank in ranks if rank.integer("local_id") == _SPARE]
    for spare in spares:
        replaced = spare.integer("replaced_local_id")
        yield from check_range(spare, "replaced_local_id", replaced, 0, _SPARE - 1)
        if spare is not spares[0]:
            yield spare.error("local_id", "bad-spare", "This is a second spare (local_id 64).", "Keep one.")
        if "replaced_local_id" not in spare.fields:
            yield spare.error("replaced_local_id", "missing-key", "A spare needs replaced_local_id.", "Add it.")
        elif replaced in used:
            message = f"A rank still uses local_id {short_repr(replaced)}."
            yield spare.error("replaced_local_id", "bad-spare", message, "Name the NPU that is out of use.")


def _rank(rank: Node) -> Iterator[Finding]:
    for key, least, most in _RANK_RANGES:
        yield from check_range(rank, key, rank.integer(key), least, most)
    yield from _at_most(rank, "level_list", 8)
    previous_layer = -1
    for level in rank.children("level_list"):
        yield from _level(level, previous_layer)
        layer = level.integer("net_layer")
        if layer is not None:
            previous_layer = layer


def _level(level: Node, previous_layer: int) -> Iterator[Finding]:
    layer = level.integer("net_layer")
    yield from check_range(level, "net_layer", layer, 0, 7)
    if layer is not None and 0 <= layer <= previous_layer:
        message = f"Layer {short_repr(layer)} follows layer {short_repr(previous_layer)}."
        yield level.error("net_layer", "layer-order", message, "List each layer once, lowest first.")
    yield from check_length(level, "net_instance_id", 1, 1024)
    yield from _one_of(level, "net_type", _NET_TYPES)
    documented = _NET_TYPES[:1] if layer == 0 else _NET_TYPES[:2]
    if level.fields.get("net_type") in (None, *_NET_TYPES) and level.text("net_type") not in documented:
        message = "HCCL loads this net_type, or the lack of one, but its guide does not allow it."
        yield level.warning("net_type", "undocumented-net-type", message, f"Use {' or '.join(documented)}.")
    yield from _at_most(level, "rank_addr_list", 24)
    for entry in level.children("rank_addr_list"):
        yield from _address(entry)


def _address(entry: Node) -> Iterator[Finding]:
    kind = entry.text("addr_type")
    text = entry.text("addr")
    yield from _one_of(entry, "addr_type", ("EID", "IPV4", "IPV6"))
    ip = parse_address(text)
    if text is not None and kind == "EID" and not re.fullmatch("[0-9a-fA-F]{32}", text):
        yield entry.error("addr", "bad-address", f"{short_repr(text)} is not an EID.", "Write 32 hexadecimal digits.")
    if text is not None and kind in ("IPV4", "IPV6") and (ip is None or f"IPV{ip.version}" != kind):
        message = f"{short_repr(text)} is not an {kind} address."
        yield entry.error("addr", "bad-address", message, "Correct it or addr_type.")
    yield from check_length(entry, "addr", 0, 256)
    yield from check_length(entry, "plane_id", 0, 1024)
    yield from _at_most(entry, "ports", 16)
    yield from _at_most(entry, "backup_addr", 16)
    yield from _port_names(entry)
    if kind == "EID" and entry.length("backup_addr"):
        yield entry.error("backup_addr", "bad-backup", "Only IP addresses can have backups.", "Remove backup_addr.")


def _port_names(entry: Node) -> Iterator[Finding]:
    ports = entry.fields.get("ports")
    if not isinstance(ports, list):
        return
    for index, port in enumerate(ports):
        if isinstance(port, str) and not 1 <= len(port.encode("utf-8", "replace")) <= 32:
            message = f"The port is {short_repr(port)}."
            yield entry.error(f"ports/{index}", "bad-length", message, "Give it 1 to 32 bytes.")


def _address_counts(ranks: list[Node]) -> Iterator[Finding]:
    """The ranks of one network, which is an instance of a layer, must have the same number of addresses in it."""
    networks: dict[tuple[int, str], list[Node]] = {}
    for rank in ranks:
        for level in rank.children("level_list"):
            layer = level.integer("net_layer")
            instance = level.text("net_instance_id")
            if layer is not None and instance is not None:
                networks.setdefault((layer, instance), []).append(level)
    for levels in networks.values():
        for level, usual in minority(levels, lambda level: level.length("rank_addr_list")):
            message = f"The number of addresses differs from that at {usual.path}, in the same layer and instance."
            yield level.error("rank_addr_list", "address-count", message, "Give these ranks the same number.")


def _one_of(node: Node, key: str, choices: tuple[str, ...]) -> Iterator[Finding]:
    value = node.text(key)
    if value is not None and value not in choices:
        yield node.error(key, "bad-value", f"{key} is {short_repr(value)}.", f"Use one of: {', '.join(choices)}.")


def _at_most(node: Node, key: str, most: int) -> Iterator[Finding]:
    if (node.length(key) or 0) > most:
        yield node.error(key, "too-many", f"{key} has {node.length(key)} items.", f"List at most {most}.")
