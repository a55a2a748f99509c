import contextlib
import math

from hypothesis import given
from hypothesis import strategies as st

from queuety import InvalidValue
from tests.test_properties.search import examples

text = st.text(st.characters() | st.sampled_from('\0\\"u0e+[{\ud800'), max_size=8)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(text, inner, max_size=3),
    max_leaves=5,
)


def leaves(value):
    if isinstance(value, dict):
        value = sorted(value.items(), key=lambda item: item[0])
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in leaves(item)]
    return [value]


def is_storable(leaf):
    if isinstance(leaf, str):
        return not any(c == "\0" or "\ud800" <= c <= "\udfff" for c in leaf)
    return not isinstance(leaf, float) or math.isfinite(leaf)


def test_a_value_comes_back_the_same_unless_postgresql_cannot_hold_it(app):
    @examples(300)
    @given(values)
    def round_trip(value):
        stored = None
        with contextlib.suppress(InvalidValue):
            stored = app.job(app.dispatch("h", {"value": value})).payload
        if all(map(is_storable, leaves(value))):
            assert stored == {"value": value}
            assert list(map(type, leaves(stored["value"]))) == list(map(type, leaves(value)))
        else:
            assert stored is None

    round_trip()
