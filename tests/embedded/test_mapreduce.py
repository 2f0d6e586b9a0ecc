import functools
import itertools
import math
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import codedcast
from codedcast.planning.shuffle import Layout, batch_sizes, exchange, find_bundles
from codedcast.tasks import coding
from tests.support import mappers

LAYOUTS = [(n, r, s) for n in range(1, 7) for r in range(1, n + 1) for s in range(1, n + 1)]


def mapper(file, partitions, sizes):
    rng = np.random.default_rng(file)
    return [rng.bytes(rng.choice(sizes)) for _ in range(partitions)]


def reducer(values):
    return b"|".join(values)


def check(cluster, files, partitions, sizes, **options):
    mapped = functools.partial(mapper, sizes=sizes)
    job = cluster.mapreduce(range(files), mapped, reducer, partitions=partitions, **options)
    by_file = [mapped(file, partitions) for file in range(files)]
    assert list(job.result(60).values()) == list(map(reducer, zip(*by_file, strict=True)))
    return job.result().report


def closed_form(n, r, s):
    comb = math.comb
    terms = (
        m * comb(n, m) * comb(m - 2, r - 1) * comb(r, m - s)
        for m in range(max(r + 1, s), min(r + s, n) + 1)
    )
    return Fraction(sum(terms), r * comb(n, r) * comb(n, s))


def test_the_closed_form_gives_the_published_loads():
    loads = [closed_form(*layout) for layout in [(3, 2, 1), (4, 2, 2), (6, 3, 2)]]
    assert loads == [Fraction(1, 6), Fraction(4, 9), Fraction(3, 10)]


@pytest.mark.parametrize(("n", "r", "s"), LAYOUTS)
def test_even_sizes_give_the_closed_form_load_exactly(cluster, n, r, s):
    layout = {"nodes": n, "redundancy": r, "replicas": s}
    report = check(cluster, math.comb(n, r), math.comb(n, s), [60], **layout)
    assert Fraction(report.transmitted_bytes, report.intermediate_bytes) == closed_form(n, r, s)
    assert report.load == float(closed_form(n, r, s))
    assert (report.padding_bytes, report.transmissions) == (0, report.rate)
    assert report.evaluations == r * math.comb(n, r)


def test_the_uncoded_shuffle_multicasts_each_value_once(cluster):
    report = check(cluster, 6, 6, [60], nodes=4, redundancy=2, replicas=2, scheme="uncoded")
    assert (report.scheme, report.load) == ("uncoded", 5 / 6)


@settings(derandomize=True, max_examples=120, deadline=None)
@given(
    layout=st.sampled_from(LAYOUTS),
    files=st.integers(1, 25),
    partitions=st.integers(1, 22),
    sizes=st.lists(st.sampled_from([0, 0, 1, 2, 7, 64, 999]), min_size=1, max_size=4),
    scheme=st.sampled_from(["auto", "coded", "uncoded"]),
)
def test_uneven_sizes_are_right_and_never_cost_more_than_uncoded(
    cluster, layout, files, partitions, sizes, scheme
):
    named = dict(zip(("nodes", "redundancy", "replicas"), layout, strict=True))
    report = check(cluster, files, partitions, sizes, scheme=scheme, **named)
    assert 0 <= report.padding_bytes <= report.transmitted_bytes <= report.uncoded_bytes
    if scheme == "auto":
        assert (report.scheme == "coded") == (report.transmitted_bytes < report.uncoded_bytes)


def test_values_larger_than_a_chunk(cluster):
    check(cluster, 7, 5, [1 << 20, 3, 700_001], nodes=4, redundancy=2, replicas=2)


def test_over_255_segments_are_mixed_over_gf_65536():
    layout = Layout(nodes=25, partitions=300, redundancy=23, replicas=2)
    layout.check(files=300)
    sizes = np.random.default_rng(0).integers(30, 200, (300, 300))
    largest = max(find_bundles(layout, batch_sizes(layout, sizes, layout.deal(300))), key=len)
    (multicast,) = exchange(largest, [0], coded=True)
    assert len(multicast.segments) > 255
    rng = np.random.default_rng(1)
    data = {it: rng.integers(256, size=it.size, dtype=np.uint8) for it in multicast.segments}
    blob = coding.encode(multicast, lambda segment: [data[segment]])
    node = multicast.receivers[0]
    held = {it: [value] for it, value in data.items() if node in it.bundle.holders}
    decoded = coding.decode(multicast, node, blob, held.__getitem__)
    assert {it: value.tolist() for it, value in decoded.items()} == {
        it: data[it].tolist() for it in data.keys() - held.keys()
    }


def test_arrays_keep_their_dtype_and_shape(cluster):
    kinds = [
        np.arange(6.0).reshape(3, 2)[::2],
        np.zeros((0, 4), np.int16),
        np.array(5, ">i4"),
        np.array([(1, b"ab")], [("key", "u8"), ("text", "S2")]),
        b"odd",
    ]
    job = cluster.mapreduce(range(5), lambda k, count: [kinds[k]] * count, lambda values: values)
    for values in job.result(60).values():
        assert list(map(repr, values)) == list(map(repr, kinds))


def test_by_key_joins_equal_keys_and_keeps_file_order(cluster):
    files = [[(1, "a"), (("x", 2), "b")], [(1.0, "c"), (True, "d"), (("x", 2.0), "e")], []]
    job = cluster.mapreduce(files, iter, lambda _, values: "".join(values), by_key=True)
    assert dict(job.result(60)) == {1: "acd", ("x", 2): "be"}


class TestHabits(mappers.Habits):
    pass


KEYS = st.sampled_from([key for equal in mappers.EQUAL_KEYS for key in equal]) | st.text(
    "ab", max_size=2
)
VALUES = st.integers() | st.tuples(st.text()) | st.lists(st.floats()) | st.text("ab").map(Counter)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    files=st.lists(st.lists(st.tuples(KEYS, VALUES), max_size=12), min_size=1, max_size=6),
    layout=st.sampled_from(LAYOUTS),
    partitions=st.integers(1, 9),
)
def test_by_key_gives_what_a_dictionary_of_lists_gives(cluster, files, layout, partitions):
    named = dict(zip(("nodes", "redundancy", "replicas"), layout, strict=True))
    mappers.assert_as_in_a_plain_loop(cluster, files, partitions=partitions, **named)


def test_a_generator_is_a_mapper(cluster):
    def words(text):
        yield from ((word, 1) for word in text.split())

    texts = ["to be or not to be", "be quick"]
    result = cluster.mapreduce(texts, words, lambda _, ones: sum(ones), by_key=True).result(60)
    assert dict(result) == Counter(" ".join(texts).split())


def test_a_mapper_that_differs_between_nodes_is_caught(cluster):
    counter = itertools.count()
    job = cluster.mapreduce({"a": 0}, lambda _, n: [bytes([next(counter)])] * n, reducer)
    with pytest.raises(codedcast.JobError, match="different values for file 'a'"):
        job.result(60)


@pytest.mark.parametrize(
    ("function", "options", "cause"),
    [
        (lambda *_: [b""], {}, "each of 4 partitions, not 1"),
        (lambda _, n: ["text"] * n, {}, "bytes or a plain array, not str"),
        (lambda _: [], {}, "by_key=True"),
        (lambda _: [1], {"by_key": True}, "pairs"),
        (lambda _: [(float("nan"), 1)], {"by_key": True}, "NaN"),
        (None, {"nodes": 3, "redundancy": 4}, "exceed"),
        (None, {"partitions": 0}, "partitions"),
        (None, {"scheme": "nullspace"}, "coded"),
        (None, {"nodes": 40, "redundancy": 20}, "redundancy=2 with replicas=1 works"),
    ],
)
def test_bad_input_names_its_cause(cluster, function, options, cause):
    with pytest.raises(codedcast.InputError, match=cause):
        cluster.mapreduce([0], function, reducer, **options).result(60)


def test_a_failing_reducer_names_its_partition(cluster):
    job = cluster.mapreduce([0], lambda *_: [b"x", b""], lambda it: it[0][0], partitions=2)
    with pytest.raises(codedcast.JobError, match=r"partition 1.*IndexError"):
        job.result(60)
