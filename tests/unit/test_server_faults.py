"""The judgements that check, diagnose, start and accept share."""

from plugins.plugin_utils.server_faults import odd_versions


def test_versions_differ_by_more_than_their_case_and_an_unknown_one_differs_from_none():
    versions = {"a": "8.1.RC1", "b": "8.1.rc1", "c": "8.2.RC1", "d": None, "e": ""}
    assert odd_versions(versions) == [("c", "a")]
