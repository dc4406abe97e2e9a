"""Strategies for input of any type."""

import copy

from hypothesis import strategies as st

JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.sampled_from([0, 1, 3, 10**400]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3) | st.integers(), inner, max_size=2),
    max_leaves=4,
)


@st.composite
def damaged(draw, document):
    """The document with one value, at any depth, replaced or removed."""
    holder = [copy.deepcopy(document)]
    places = [(holder, 0)]
    for parent, key in places:
        if isinstance(parent[key], (dict, list)):
            keys = parent[key] if isinstance(parent[key], dict) else range(len(parent[key]))
            places += [(parent[key], one) for one in keys]
    parent, key = draw(st.sampled_from(places))
    if parent is not holder and draw(st.integers(0, 4)) == 0:
        del parent[key]
    else:
        parent[key] = draw(JUNK)
    return holder[0]
