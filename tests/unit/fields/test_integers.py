import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from codedcast.fields import CHECKED_INTEGERS, INTEGERS

LOW, HIGH = -(2**63), 2**63 - 1
int64s = st.integers(LOW, HIGH) | st.sampled_from([LOW, HIGH, -1, 0, 1, 2**61 - 1, 2**62 - 57])


def test_residues_and_signed_results():
    values = [LOW, HIGH, -1, 0, 2**61 - 1, 2**60 - 1, 1 - 2**60]
    residues = INTEGERS.payload(np.array(values))
    assert residues.tolist() == [value % (2**61 - 1) for value in values]
    assert INTEGERS.result(residues)[-2:].tolist() == values[-2:]


def test_coded_sums_are_exact():
    random = np.random.default_rng(0)
    weights = random.integers(-(2**27), 2**27, (3, 20))
    vectors = random.integers(-(2**28), 2**28, (20, 50))
    mixed = INTEGERS.combine(INTEGERS.coefficients(weights), INTEGERS.payload(vectors))
    assert INTEGERS.result(mixed).tolist() == (weights.astype(object) @ vectors).tolist()


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(int64s, int64s), max_size=3), st.lists(st.tuples(int64s, int64s)))
@example([(HIGH, 1), (1, 1)], [])
@example([(LOW, 1)], [(HIGH, HIGH)])
@example([(LOW, -1)], [])
@example([(2**32, 2**32)], [])
@example([(2**61 - 1, 2**62)] * 4, [])  # Zero both modulo 2^64 and modulo the first prime.
def test_checked_sums_are_exact_or_an_error(kept, cancelled):
    cancelled = [(max(weight, -HIGH), value) for weight, value in cancelled]
    terms = cancelled + kept + [(-weight, value) for weight, value in cancelled]
    sums = CHECKED_INTEGERS.sums(2, 2, np.dtype(np.int64), len(terms))
    for weight, value in terms:
        sums.add(np.array([1]), 1, np.array([[weight]]), np.array([[value]]))
    exact = sum(weight * value for weight, value in terms)
    if LOW <= exact <= HIGH:
        assert not sums.overflows()
        assert sums.total().tolist() == [[0, 0], [0, exact]]
    else:
        assert sums.overflows() == {1: 1}


def test_checked_integers_select_vectors_unchanged():
    vectors = CHECKED_INTEGERS.payload(np.array([[LOW, 1], [HIGH, -1]]))
    selected = CHECKED_INTEGERS.combine(np.array([[0, 1], [1, 0]]), vectors)
    assert CHECKED_INTEGERS.result(selected).tolist() == [[HIGH, -1], [LOW, 1]]
