"""Tells a table's format, and runs that format's rules."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from ...module_utils.table_limits import HCCL_MAX_BYTES, MIB, path_problem
from ..findings import ERROR, Finding, error, short_repr, warning
from ..options import TooDeepError, plain
from . import address_rules, framework_rules, pod_rules, server_rules, text
from .context import Context
from .group_list_rules import check_group_list, is_lab
from .hardware_rules import check_hardware
from .rank_list_rules import check_rank_list
from .shape import Shape
from .text import with_lines
from .values import BAD_KEY, BAD_VALUE, Node, read_server_list

_OTHER_DIALECTS = {
    "mindie_global": "This is MindIE's global table for prefill/decode deployments (server_group_list).",
    "vllm_prefill_decode": "This is vllm-ascend's old prefill/decode table, which v0.12 no longer reads.",
}


@dataclass(frozen=True)
class Verdict:
    format: str | None
    findings: list[Finding]


def read(table: Any) -> text.Document:
    """From bytes, JSON text, or a value that is parsed already."""
    if isinstance(table, str):
        try:
            table = plain(table).encode("utf-8", "surrogateescape")
        except UnicodeEncodeError:
            table = plain(table).encode("utf-8", "surrogatepass")
    if isinstance(table, bytes):
        return text.read(table)
    try:
        return text.Document(plain(table), "", ())
    except TooDeepError:
        return text.Document(None, None, (text.too_deep(),))


def validate(document: text.Document, context: Context) -> Verdict:
    table_format = format_of(document.value)
    findings = list(document.findings)
    if context.framework == "mindie":
        findings = [replace(one, severity=ERROR) if one.rule == "byte-order-mark" else one for one in findings]
    problem = None if context.file_name is None or table_format == "2.0" else path_problem(context.file_name)
    if problem:
        message = f"HCCL does not open {short_repr(context.file_name)}: {problem}."
        findings.append(error("file-name", message, "Rename the file or its directory.", path="", code="EI0004"))
    if document.text is not None:
        try:
            findings += islice(_check(document.value, table_format, context), text.MAX_FINDINGS)
        except TooDeepError:
            return Verdict(table_format, [text.too_deep()])
    if len(findings) >= text.MAX_FINDINGS:
        message = f"The check stopped after {text.MAX_FINDINGS} findings."
        findings[text.MAX_FINDINGS :] = [error("too-many-findings", message, "Fix these and check again.", path="")]
    return Verdict(table_format, with_lines(findings, document.text) if document.text else findings)


def format_of(table: Any) -> str | None:
    """What the author meant, which a faulty `version` does not hide."""
    if not isinstance(table, dict):
        return None
    version = str(table["version"]) if isinstance(table.get("version"), (str, float)) else None
    if "server_list" in table:
        return version if version in ("1.1", "1.2") else "1.0"
    if "server_group_list" in table:
        return "mindie_global"
    if "prefill_device_list" in table or "decode_device_list" in table:
        return "vllm_prefill_decode"
    if "rank_list" in table or version == "2.0":
        return "2.0"
    if "group_list" in table or "version" not in table:
        return "group_list"
    return version if version in ("1.1", "1.2") else "1.0"


def _check(table: Any, table_format: str | None, context: Context) -> Iterator[Finding]:
    if table_format is None:
        yield error("wrong-type", f"The table is {short_repr(table)}.", "Give a JSON object.", path="")
        return
    shape = Shape(table)
    if table_format in _OTHER_DIALECTS:
        fix = "HCCL cannot read it. Give the job a table with a server_list."
        yield error("other-dialect", _OTHER_DIALECTS[table_format], fix, path="")
        return
    if table_format != "2.0" and _compact_size(table) > HCCL_MAX_BYTES:
        yield text.too_large(f"it is larger than HCCL's limit of {HCCL_MAX_BYTES // MIB} MiB, white space aside")
        return
    yield from _version(Node(table), table_format, context)
    if table_format == "2.0":
        yield from shape.findings("rank_list_table", None)
        yield from check_rank_list(Node(table))
    elif table_format == "group_list":
        yield from shape.findings("lab_table" if is_lab(Node(table)) else "cloud_table", BAD_KEY)
        yield from check_group_list(Node(table), context)
        instances = [one for group in Node(table).children("group_list") for one in group.children("instance_list")]
        yield from check_hardware([(one, one.children("devices")) for one in instances], context)
    elif table_format != "1.1":
        yield from _server_list(table, table_format, shape, context)


def _compact_size(value: Any) -> int:
    """A floor for the size of a value's compact JSON."""
    if isinstance(value, dict):
        return 1 + sum(len(str(key)) + 4 + _compact_size(item) for key, item in value.items())
    if isinstance(value, list):
        return 1 + sum(1 + _compact_size(item) for item in value)
    return len(value) + 2 if isinstance(value, str) else 1


def _version(table: Node, table_format: str, context: Context) -> Iterator[Finding]:
    stated = table.fields.get("version")
    if table_format == "group_list":
        if "version" in table.fields:
            yield table.error("version", "bad-version", "A group_list table has no version.", "Remove it.", BAD_KEY)
    elif "version" not in table.fields:
        message = "version is missing, so HCCL takes the table for a group_list and asks for group_count."
        yield table.error("version", "missing-key", message, f"Set version to {table_format!r}.", BAD_KEY)
    elif isinstance(stated, str) and stated != table_format:
        message = f"version is {short_repr(stated)}, which HCCL does not take for this kind of table."
        choices = "'2.0'" if table_format == "2.0" else "'1.0' or '1.2'"
        yield table.error("version", "bad-version", message, f"Use {choices}.", BAD_VALUE)
    if table_format == "1.1":
        message = "Version 1.1, for mixed hardware, is not checked."
        yield warning("unchecked-version", message, "Use '1.0' or '1.2' unless you mean it.", path="/version")
    if context.generation and (context.generation == "950") != (table_format == "2.0"):
        message = f"The table's format is {table_format}, which does not suit {context.generation} NPUs."
        yield table.error("version", "bad-version", message, "Use version 2.0 on the 950, and only there.", BAD_VALUE)
    if context.framework == "mindie" and table_format in ("group_list", "2.0"):
        yield table.error("", "mindie-key", "MindIE reads only a table with a server_list.", "Use version 1.0.")


def _server_list(value: dict[str, Any], version: str, shape: Shape, context: Context) -> Iterator[Finding]:
    table = read_server_list(value, version)
    rules = [*server_rules.RULES, *address_rules.RULES, *pod_rules.RULES]
    yield from shape.findings("server_list_table", BAD_KEY)
    if table.reads_pods(context.generation):
        yield from shape.findings("super_pod_table", BAD_KEY)
        rules += pod_rules.RULES_WITH_PODS
    for rule in (*rules, *framework_rules.RULES.get(context.framework or "", ())):
        yield from rule(table, context)
    if context.facts:
        yield from check_hardware([(server.node, server.devices) for server in table.servers], context, table)
