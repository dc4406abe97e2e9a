"""Lists of ids in the kernel's notation."""

from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils.lists import format_ids, parse_ids


def test_adjacent_ids_become_ranges():
    assert format_ids([8, 3, 0, 1, 2, 2, 11, 10]) == "0-3,8,10-11"


@given(st.sets(st.integers(0, 700)))
def test_id_ranges_round_trip(ids):
    assert parse_ids(format_ids(ids), 700) == sorted(ids)
