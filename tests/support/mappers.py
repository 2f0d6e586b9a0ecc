"""Mappers and reducers with the habits of ordinary code, and checks for both transports."""

import datetime
from collections import Counter, defaultdict
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import codedcast


@codedcast.subfunction
def as_given(file):
    return file


@codedcast.subfunction
def listed(key, values):
    return [key, values]


@codedcast.subfunction
def one_buffer(file):
    pair, buffer = [None, None], np.empty(2)
    for number in range(6):
        buffer[:] = file, number
        pair[:] = number % 2, (buffer, "nested")
        yield pair


_TOTAL = np.empty(2)


@codedcast.subfunction
def into_one_buffer(key, values):
    return np.sum([array for array, _ in values], axis=0, out=_TOTAL)


@codedcast.subfunction
def one_counter(text):
    counter = Counter(text)
    return [(key, counter) for key in "xyz"]


@codedcast.subfunction
def into_the_first(key, counters):
    for counter in counters[1:]:
        counters[0].update(counter)
    return counters[0]


@codedcast.subfunction
def one_buffer_by_partition(file, partitions):
    buffer = np.empty(1)
    for partition in range(partitions):
        buffer[:] = 10 * file + partition
        yield buffer


@codedcast.subfunction
def running_totals(values):
    total = values[0]
    for value in values[1:]:
        total += value
        yield total


@codedcast.subfunction
def distinct_words(text):
    """The order of a set of text differs between processes, and -1 and -2 have the same hash."""
    return [(key, 1) for key in {(word, sign) for word in text.split() for sign in (-1, -2)}]


def plain_loop(files):
    grouped = defaultdict(list)
    for file in files:
        for key, value in file:
            grouped[key].append(value)
    return {key: [key, values] for key, values in grouped.items()}


NOON = datetime.datetime(2020, 1, 1, 12)
EQUAL_KEYS = [
    [1, 1.0, True, complex(1), np.int8(1), np.float32(1), np.True_, Fraction(1)],
    [3, Decimal("3.0")],
    [0.5, Decimal("0.50"), Fraction(1, 2), np.float16(0.5), 0.5 + 0j],
    [0, -0.0, False],
    [2**70, 2.0**70],
    [-1, -1.0],
    [-2],
    [float("inf"), Decimal("inf")],
    ["a", np.str_("a")],
    ["\ud800"],
    ["a\0b"],
    [""],
    [b"a", np.bytes_(b"a")],
    [None],
    [(), ()],
    [("a", (1, None)), (np.str_("a"), (1.0, None))],
    [NOON, np.datetime64(NOON, "s"), np.datetime64(NOON, "us")],
    [NOON.date()],
    [
        NOON.replace(tzinfo=datetime.UTC),
        NOON.replace(hour=13, tzinfo=datetime.timezone(datetime.timedelta(hours=1))),
    ],
    [datetime.timedelta(seconds=420), np.timedelta64(7, "m")],
]


def by_key(cluster, files, mapper, reducer, **options):
    return dict(cluster.mapreduce(files, mapper, reducer, by_key=True, **options).result(60))


def assert_as_in_a_plain_loop(cluster, files, **options):
    """Reprs are compared, so that types count."""
    got, expected = by_key(cluster, files, as_given, listed, **options), plain_loop(files)
    assert sorted(map(repr, got.items())) == sorted(map(repr, expected.items()))


class Habits:
    """A test class inherits these, and its module provides a `cluster`."""

    def test_equal_keys_are_one_key(self, cluster):
        # A file with one key takes the quick way for its type, and the last takes the general way.
        pairs = [(key, at) for at, key in enumerate(key for it in EQUAL_KEYS for key in it)]
        assert_as_in_a_plain_loop(cluster, [*([it] for it in pairs), pairs[::-1]], partitions=97)

    def test_a_generator_may_reuse_its_objects_and_a_reducer_its_result(self, cluster):
        got = by_key(cluster, [1, 2], one_buffer, into_one_buffer, partitions=1)
        assert {key: total.tolist() for key, total in got.items()} == {0: [9, 12], 1: [9, 18]}

    def test_a_reducer_may_edit_its_values(self, cluster):
        got = by_key(cluster, ["aa", "aab"], one_counter, into_the_first, partitions=1)
        assert got == {key: Counter(a=4, b=1) for key in "xyz"}
        assert {type(it) for it in got.values()} == {Counter}

    def test_generators_by_partition_may_reuse_their_objects(self, cluster):
        job = cluster.mapreduce([0, 1, 2], one_buffer_by_partition, running_totals, partitions=2)
        assert np.asarray(job.result(60))[..., 0].tolist() == [[10, 30], [12, 33]]

    def test_a_mapper_may_go_through_a_set(self, cluster):
        texts = [" ".join(f"w{at}" for at in range(size)) for size in range(50, 56)]
        got = by_key(cluster, texts, distinct_words, listed, redundancy=2)
        assert got == plain_loop(map(distinct_words, texts))

    @pytest.mark.parametrize(
        "given", [["to", "be"], [b"to"], [{"a": 1, "b": 2}], [(1, 2, 3)], ("ab", "cd"), "", None, 7]
    )
    def test_only_pairs_are_pairs(self, cluster, given):
        with pytest.raises(codedcast.InputError, match=r"file 0: .*\(key, value\) pairs"):
            by_key(cluster, [given], as_given, listed)

    @pytest.mark.parametrize(
        ("key", "cause"),
        [([1], "hashable"), ((1, np.nan), "NaN"), (np.datetime64("NaT", "s"), "NaT")],
    )
    def test_a_key_that_a_dictionary_could_not_find_is_refused(self, cluster, key, cause):
        with pytest.raises(codedcast.InputError, match=cause):
            by_key(cluster, [[(key, 1)]], as_given, listed)

    def test_a_failing_reducer_names_its_key(self, cluster):
        with pytest.raises(codedcast.JobError, match="The key was 'bad'"):
            by_key(cluster, [[("bad", 1)]], as_given, into_one_buffer)
