import io

import numpy as np
import pytest

from codedcast.errors import InputError
from codedcast.fields import REAL, parse_field
from codedcast.planning.limits import Limits
from codedcast.planning.validation import checked_plan
from codedcast.storage.plans import plan_from_bytes, plan_to_bytes
from tests.unit.planning.oracle import EXAMPLE_1, assert_valid, demands, planned

FIELDS = ["real", "int", "GF(11)", "GF(2^8)"]


def saved(over="real", save=np.savez, **changes):
    data = plan_to_bytes(planned(EXAMPLE_1, 3, 3, field=over, scheme="nullspace"))
    arrays = dict(np.load(io.BytesIO(data)))
    for key, change in changes.items():
        arrays[key] = change(arrays[key])
    file = io.BytesIO()
    save(file, **{key: array for key, array in arrays.items() if array is not None})
    return file.getvalue()


@pytest.mark.parametrize("field", FIELDS)
@pytest.mark.parametrize("weights", [EXAMPLE_1, 0 * EXAMPLE_1])
def test_a_plan_survives_saving(field, weights):
    plan = planned(weights, 3, 3, field=field)
    loaded = plan_from_bytes(plan_to_bytes(plan))

    assert_valid(loaded, weights, Limits(3, 3))
    checked_plan(loaded, demands(weights, field), parse_field(field))
    for name in "scheme", "field", "rate", "servers", "lower_bound", "converse", "alternatives":
        assert getattr(loaded, name) == getattr(plan, name)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"version": lambda _: 2}, "version 2"),
        ({"format": lambda _: "other"}, "other .npz"),
        ({"A_data": lambda _: None}, "has no 'A_data'"),
        ({"A_data": lambda data: data * np.nan}, "A has values"),
        ({"A_data": lambda data: data.astype(object)}, "not a usable"),
        ({"A_indices": lambda indices: indices + 5}, "indices"),
        ({"A_indices": lambda indices: indices[::-1]}, "out of order"),
        ({"Ct_indptr": lambda bounds: bounds[::-1]}, "out of order"),
        ({"server_of": lambda server: server * 0}, "exceeds the capacity"),
        ({"server_of": lambda server: server + 10**12}, "misnumbered"),
        ({"sizes": lambda _: [6, 10, 3, 2]}, "exceeds the fanout"),
        ({"sizes": lambda _: [6, 10**15, 3, 3]}, "users or subfunctions"),
        ({"field": lambda _: "GF(6)"}, "not a usable"),
        ({"scheme": lambda _: "two\nlines"}, "plain text"),
        ({"save": np.savez_compressed}, "compressed"),
    ],
)
def test_a_malformed_plan_is_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        plan_from_bytes(saved(**changes))


def test_other_bytes_are_refused():
    for data in b"", b"user,file,weight", saved()[:-40], saved()[200:]:
        with pytest.raises(InputError, match="not a usable saved plan"):
            plan_from_bytes(data)


@pytest.mark.parametrize("field", FIELDS)
def test_a_changed_coefficient_is_caught(field):
    def change_one(data):
        data[4] = 2 if data[4] == 1 else 1
        return data

    plan = plan_from_bytes(saved(field, A_data=change_one))
    with pytest.raises(InputError, match="do not multiply"):
        checked_plan(plan, demands(EXAMPLE_1, field), parse_field(field))


def test_a_plan_for_other_demands_is_refused():
    plan = planned(EXAMPLE_1, 3, 3)
    with pytest.raises(InputError, match="over real, but the demands are over GF"):
        checked_plan(plan, demands(EXAMPLE_1, "GF(11)"), parse_field("GF(11)"))
    with pytest.raises(InputError, match="6 × 10 demands, but these are 10 × 6"):
        checked_plan(plan, demands(EXAMPLE_1.T), REAL)
    with pytest.raises(InputError, match="other weights"):
        checked_plan(plan, demands(EXAMPLE_1[::-1]), REAL)
