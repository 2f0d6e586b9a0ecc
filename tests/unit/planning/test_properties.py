import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codedcast.errors import InputError
from codedcast.fields import parse_field
from codedcast.planning.limits import SCHEMES
from codedcast.planning.schemes.classic import CLASSIC
from tests.unit.planning.oracle import growth, planned, theorem_1

FIELDS = ["real", "complex", "int", "GF(2)", "GF(11)", "GF(2^8)", "GF(4611686018427387847)"]
SHAPES = ["dense", "holes", "sparse", "repeats", "low rank", "blocks", "scaled", "tiny values"]


def make_weights(field, shape, users, files, seed):
    random = np.random.default_rng(seed)
    order = None if field in ("real", "complex", "int") else parse_field(field).order

    def draw(*size):
        if order:
            return random.integers(order, size=size)
        if field == "int":
            return random.integers(-(10**6), 10**6, size)
        real = random.standard_normal(size)
        return real + 1j * random.standard_normal(size) if field == "complex" else real

    weights = draw(users, files)
    if shape in ("holes", "sparse"):
        weights *= random.random((users, files)) < (0.8 if shape == "holes" else 0.25)
    elif shape == "repeats":
        weights *= random.random((users, files)) < random.choice([0.5, 1])
        weights = weights[random.integers(users, size=users) // 2]
        weights = weights[:, random.integers(files, size=files)]
    elif shape == "low rank":
        weights = random.integers(2, size=(users, 2)) @ draw(2, files)
    elif shape == "blocks":
        weights *= random.integers(3, size=(users, 1)) == random.integers(3, size=files)
    elif shape == "scaled" and field in ("real", "complex"):
        weights *= 1e12 ** random.integers(-1, 2, (users, 1)) * 1e12 ** random.integers(
            2, size=files
        )
    elif shape == "tiny values":
        weights = random.integers(3, size=(users, files))
    return weights % order if order else weights


limit = st.none() | st.integers(1, 7)
cases = {
    "shape": st.sampled_from(SHAPES),
    "users": st.integers(1, 14),
    "files": st.integers(1, 20),
    "capacity": limit,
    "fanout": limit,
    "seed": st.integers(0, 2**32),
}


@pytest.mark.parametrize("field", FIELDS)
@settings(derandomize=True, deadline=None, max_examples=80)
@given(**cases)
def test_every_scheme_is_valid_and_auto_is_the_best(
    field, shape, users, files, capacity, fanout, seed
):
    weights = make_weights(field, shape, users, files, seed)
    field = field.replace("complex", "real")
    plans = {
        name: planned(weights, capacity, fanout, None, field, name) for name in ("auto", *CLASSIC)
    }
    auto = plans.pop("auto")

    assert auto.alternatives == {name: plan.rate for name, plan in plans.items()}
    name = SCHEMES[len(CLASSIC) + 1 :][seed % (len(SCHEMES) - len(CLASSIC) - 1)]
    assert planned(weights, capacity, fanout, None, field, name).scheme == name
    assert plans["nullspace"].rate <= theorem_1(users, files, capacity, fanout)
    assert auto.lower_bound <= auto.rate
    for plan in plans.values():
        cost = (plan.rate, plan.evaluations, plan.deliveries)
        assert (auto.rate, auto.evaluations, auto.deliveries) <= cost
    assert plans["unicast"].uncoded
    assert plans["broadcast"].uncoded
    if field == "real":
        assert growth(auto, weights) <= 48


@pytest.mark.parametrize("field", ["real", "GF(2)", "GF(11)"])
@settings(derandomize=True, deadline=None, max_examples=60)
@given(servers=st.integers(1, 16), **cases)
def test_a_pool_is_kept_to_or_the_error_names_one_that_is_enough(
    field, servers, shape, users, files, capacity, fanout, seed
):
    weights = make_weights(field, shape, users, files, seed)
    try:
        plan = planned(weights, capacity, fanout, servers, field)
    except InputError as error:
        needed = int(str(error).split("needs ")[1].split()[0])
    else:
        needed = servers
    plan = planned(weights, capacity, fanout, needed, field)

    assert needed >= servers
    for name in CLASSIC:
        other = planned(weights, capacity, fanout, None, field, name)
        assert len(other.servers) > needed or plan.rate <= other.rate
