from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from envcheck.fleet.names import HOST_NAME, expand
from envcheck.model.errors import UsageError
from envcheck.render.nodesets import fold

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
hosts = st.builds(
    "{}{}{}".format,
    st.sampled_from(["gpu", "r1n", "r2n", "ip-10-"]),
    st.text("0129", max_size=3),
    st.sampled_from(["", "-ib", ".dc1.lab"]),
)


def test_node_sets_as_people_type_them():
    assert expand("gpu[08-10]!gpu09") == ["gpu08", "gpu10"]
    assert expand("a1 a2\r\na3, a[4, 5],\n") == ["a1", "a2", "a3", "a4", "a5"]


@seeded
@given(st.sets(hosts, min_size=1, max_size=20))
def test_a_folded_set_can_be_given_to_nodes(names):
    assert set(expand(fold(names))) == names


@seeded
@given(st.text("a0129[]-,/!&^ ", max_size=14))
def test_any_pattern_gives_host_names_or_a_clear_error(pattern):
    with suppress(UsageError):
        assert all(map(HOST_NAME.fullmatch, expand(pattern)))
