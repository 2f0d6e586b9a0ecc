"""Outputs as users have them: trees, labelled tables, tensors and subclasses."""

import collections
import dataclasses
import subprocess
import sys

import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

import codedcast
from tests.support.plain_loop import assert_same, weighted_sum

WEIGHTS = np.random.default_rng(0).uniform(1, 2, (3, 5))
CODED = {"capacity": 3, "fanout": 3, "scheme": "nullspace"}
PLANS = [CODED, {"capacity": 1}, {"capacity": 5, "scheme": "unicast"}]
REGIONS = ["south", "north", "east", "west"]
DAYS = pd.date_range("2024-03-30", periods=4, tz="Europe/Paris")


def numbers(k, *shape, dtype=float):
    return np.random.default_rng([k, *shape]).uniform(1, 100, shape).astype(dtype)


def turned(k, items):
    """Each file has its labels in another order."""
    return [*items[k % len(items) :], *items[: k % len(items)]]


def cube(k):
    coordinates = {"region": turned(k, REGIONS), "day": DAYS, "last": k == 4, "model": "a"}
    array = xr.DataArray(numbers(k, 4, 4, 2), coordinates, ("region", "day", "z"), "loss")
    array = array.assign_coords(letter=("region", [it[0] for it in turned(k, REGIONS)]))
    return array.assign_attrs(units="EUR").transpose(*turned(k, array.dims))


def levels(k):
    index = pd.MultiIndex.from_product([turned(k, [2, 1]), [1, 2]], names=["desk", "book"])
    return pd.Series(numbers(k, 4), index)


OUTPUTS = {
    "nested": lambda k: {
        "head": [numbers(k, 2, 3, dtype="f4"), numbers(k, 3)],
        ("a", 1): (np.float32(k), {"empty": np.ones((0, 2)), "none": None, "nothing": {}}),
        7: numbers(k, 2, dtype=complex),
    },
    "keys in any order": lambda k: {key: numbers(k, len(key)) for key in turned(k, REGIONS)},
    "ordered": lambda k: collections.OrderedDict(
        (key, numbers(k, len(key))) for key in turned(k, REGIONS)
    ),
    "defaultdict": lambda k: collections.defaultdict(float, a=numbers(k, 2)),
    "ragged tuple": lambda k: (numbers(k, 2), numbers(k, 3, dtype=np.int8)),
    "one wide file": lambda k: {
        "a": numbers(k, 2, dtype="f8" if k == 3 else "f4"),
        "b": numbers(k, 3),
        "c": numbers(k, 1, dtype="f4"),
    },
    "matrix": lambda k: numbers(k, 2, 2).view(np.matrix),
    "masked": lambda k: np.ma.array(numbers(k, 3)),
    "series": lambda k: pd.Series(numbers(k, 4, dtype="f4"), REGIONS, name="loss"),
    "shuffled series": lambda k: pd.Series(numbers(k, 4), turned(k, REGIONS), name=f"file {k}"),
    "dates": lambda k: pd.Series(numbers(k, 4), turned(k, DAYS)),
    "repeated labels": lambda k: pd.Series(numbers(k, 3), ["b", "a", "b"]),
    "levels": levels,
    "nullable": lambda k: pd.Series([k + 0.5, None if k == 1 else 2], dtype="Float64"),
    "arrow columns": lambda k: pd.DataFrame({"b": [k + 0.5], "a": [1.5]}, dtype="double[pyarrow]"),
    "frame": lambda k: pd.DataFrame(numbers(k, 4, 4), turned(k, DAYS), turned(k, REGIONS)),
    "mixed frame": lambda k: pd.DataFrame(
        {"z": numbers(k, 4, dtype="f4"), "a": numbers(k, 4, dtype=int)}, REGIONS
    ),
    "polars": lambda k: pl.DataFrame({"z": numbers(k, 3), "a": numbers(k + 9, 3)}),
    "polars series": lambda k: pl.Series("loss", numbers(k, 3, dtype="f4")),
    "cube": cube,
    "dataset": lambda k: xr.Dataset({"b": cube(k), "a": cube(k).sum("day").astype("f4")}),
    "tables in a tree": lambda k: [pd.Series(numbers(k, 4), turned(k, REGIONS)), levels(k)],
}


@pytest.mark.parametrize("name", OUTPUTS)
def test_each_user_gets_what_a_plain_loop_gives(run, name):
    outputs = list(map(OUTPUTS[name], range(5)))
    for plan in PLANS:
        result = run(WEIGHTS, range(5), OUTPUTS[name], **plan)
        for user, weights in enumerate(WEIGHTS):
            assert_same(result[user], weighted_sum(weights, outputs))


def random_output(seed, k):
    """The seed picks the structure, and the file picks the numbers and the order of the keys."""
    random = np.random.default_rng(seed)

    def node(depth):
        kind = random.integers(3) if depth < random.integers(4) else None
        if kind is None:
            return OUTPUTS[random.choice(list(OUTPUTS))](k)
        children = [node(depth + 1) for _ in range(random.integers(1, 4))]
        if kind:
            return (list, tuple)[kind - 1]([*children, None])
        return dict(turned(k, list(zip(["b", 2, ("a", 1.5)], children, strict=False))))

    return node(0)


@pytest.mark.parametrize("seed", range(12))
def test_random_trees_match_a_plain_loop(run, seed):
    random = np.random.default_rng(seed)
    weights = random.uniform(1, 2, (random.integers(1, 5), 5))
    limits = dict(zip(["capacity", "fanout"], random.integers(1, 5, 2).tolist(), strict=True))
    result = run(weights, range(5), lambda k: random_output(seed, k), **limits)
    outputs = [random_output(seed, k) for k in range(5)]
    assert_same(list(result.values()), [weighted_sum(own, outputs) for own in weights])


@pytest.mark.parametrize("table", [pl.DataFrame, pa.table])
@pytest.mark.parametrize("capacity", [1, 2])
def test_columns_are_matched_by_name(run, table, capacity):
    files = [{"b": [1.0], "a": [10.0]}, {"a": [20.0], "b": [2.0]}]
    got = run([[1, 1]], files, lambda file: table(file), capacity=capacity)[0]
    assert got.equals(table({"b": [3.0], "a": [30.0]}))


@pytest.mark.parametrize("capacity", [1, 2])
def test_equal_labels_match_however_they_are_stored(run, capacity):
    swapped = levels(0).swaplevel()
    pairs = [
        (pd.RangeIndex(2), pd.Index([1.0, 0.0])),
        (pd.Index(["a", "b"]), pd.CategoricalIndex(["b", "a"], ["b", "a"])),
        (DAYS[:2].as_unit("s"), DAYS[1::-1].as_unit("ns").tz_convert("UTC")),
    ]
    files = [
        [pd.Series([1, 10], it) for it, _ in pairs],
        [pd.Series([20, 2], it) for _, it in pairs],
    ]
    files[0].append(levels(0))
    files[1].append(swapped)
    *simple, nested = run([[1, 1]], files, capacity=capacity)[0]
    assert [it.tolist() for it in simple] == [[3, 30]] * 3
    assert nested.to_dict() == (2 * levels(0)).to_dict()


def test_a_list_that_stacks_is_one_array(run):
    result = run([[2]], [0], lambda _: (np.ones(2), [1, 2]))[0]
    assert result.tolist() == [[2, 2], [2, 4]]
    result = run([[2]], [0], lambda _: {"layers": [np.ones(2), np.zeros(2)], "counts": [1, 2]})[0]
    assert (result["layers"].tolist(), result["counts"].tolist()) == ([[2, 2], [0, 0]], [2, 4])


ONES = np.ones(2)


@pytest.mark.parametrize("capacity", [1, 2])
@pytest.mark.parametrize(
    ("one", "other", "cause"),
    [
        ({"h": [ONES, 1]}, {"h": [np.ones(3), 1]}, r"shape at \['h'\]\[0\].*\(2,\).*\(3,\)"),
        ({"a": 1}, {"a": 1, "b": 2}, r"structure at \['b'\]: only the second"),
        ({"a": {"b": 1}}, {"a": 1}, r"structure at \['a'\]"),
        ({"a": None}, {"a": 1}, r"type at \['a'\]"),
        ({"a": [ONES, 1]}, {"a": (ONES, 1)}, r"containers at \['a'\]\[0\]"),
        (ONES, {"a": ONES}, r"structure at \['a'\]"),
        (ONES, pd.Series(ONES), "type"),
        ({"s": pd.Series(ONES, [*"ab"])}, {"s": pd.Series(ONES, [*"ac"])}, r"\['s'\].*'b'"),
        (pd.Series(1, [*"aab"]), pd.Series(1, [*"aba"]), "labels repeat"),
        (pd.Series(1, range(2000)), pd.Series(1, range(1, 2001)), "not the same"),
        (pd.Series(1, DAYS), pd.Series(1, DAYS.tz_convert(None)), "labels"),
        (pd.DataFrame({"a": ONES}), pd.DataFrame({"b": ONES}), "columns.*'a'"),
        (pl.DataFrame({"a": ONES}), pl.DataFrame({"a": [1]}), "shape"),
        (xr.DataArray(ONES, dims="x"), xr.DataArray(ONES, dims="y"), "dimensions"),
        (xr.DataArray(ONES, {"x": [1, 2]}), xr.DataArray(ONES, {"x": [1, 3]}), "'x'.*has 2"),
    ],
)
def test_outputs_that_disagree_name_both_files_and_the_path(run, capacity, one, other, cause):
    with pytest.raises(codedcast.InputError, match=f"'oil' and .*'gold' differ in .*{cause}"):
        run([[1, 1]], {"oil": one, "gold": other}, capacity=capacity)


class Metres(np.ndarray):
    pass


@dataclasses.dataclass
class Loss:
    value: float


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        (lambda: collections.Counter("aab"), "Counter.*plain dict"),
        (lambda: collections.namedtuple("Pair", "a b")(1, 2), "Pair.*plain dict"),
        (lambda: Loss(1), "Loss.*plain dict"),
        (lambda: [ONES.view(Metres)], r"at \[0\].*Metres"),
        (lambda: type("Table", (pd.DataFrame,), {})({"a": ONES}), "Table"),
        (lambda: pa.record_batch({"a": ONES}), "RecordBatch"),
        (lambda: np.ma.array(ONES, mask=[0, 1]), "masked"),
        (lambda: pl.Series("x", [1, None]), "nulls.*'x'"),
        (lambda: {"a": 1, "note": "text"}, r"at \['note'\].*numeric"),
        (lambda: pl.DataFrame({"z": [1], "region": ["east"]}), r"at \['region'\].*numeric"),
        (lambda: [pd.DataFrame({"z": ["east"], "a": [1]})], r"at \[0\]\['z'\].*numeric"),
        (lambda: None, "numeric"),
    ],
)
def test_what_cannot_keep_its_type_is_refused(run, output, cause):
    with pytest.raises(codedcast.InputError, match=cause):
        run([[1]], [0], lambda _: output())


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_is_summed_and_returned_in_single(run, dtype):
    result = run(np.ones((1, 3000)), range(3000), lambda _: {"a": np.ones(2, dtype)})[0]
    assert_same(result, {"a": np.full(2, 3000, "f4")})


@pytest.mark.parametrize("wrap", [dict, pd.DataFrame, lambda it: {"layers": list(it.values())}])
def test_a_large_leaf_does_not_blur_a_small_one(run, wrap):
    """The last user doesn't want the two files whose small leaf is far larger than the others'."""
    weights = WEIGHTS.copy()
    weights[2, [0, 4]] = 0

    def leaves(k):
        return {"large": numbers(k, 4) * 1e20, "small": numbers(k, 4) * (1 if k % 4 else 1e15)}

    got = run(weights, range(5), lambda k: wrap(leaves(k)), **CODED)[2]
    small = got["layers"][1] if "layers" in got else got["small"]
    np.testing.assert_allclose(small, weights[2] @ [leaves(k)["small"] for k in range(5)], 1e-11)


@pytest.mark.parametrize("field", ["int", "GF(65537)"])
def test_trees_in_exact_fields(run, field):
    weights = np.arange(1, 16).reshape(3, 5) ** 2 % 17

    def counts(k):
        return {"n": k, "words": pd.Series([k, 3], turned(k, ["b", "a"]), np.uint8)}

    got = run(weights, range(5), counts, field=field, capacity=3, fanout=3)[1]
    assert got["n"] == weights[1] @ range(5)
    assert got["words"]["b"] == weights[1] @ [0, 3, 2, 3, 4]


def test_complex_weights_make_only_their_users_leaves_complex(run):
    result = run([[1j], [2]], [0], lambda _: {"a": np.ones(1, "f4"), "b": ONES})
    assert_same(result[0], {"a": np.full(1, 1j, "c8"), "b": 1j * ONES})
    assert_same(result[1], {"a": np.full(1, 2, "f4"), "b": 2 * ONES})


def test_a_user_who_wants_nothing_gets_zeros_in_the_same_structure(run):
    assert_same(run([[0]], [0], lambda _: {"a": ONES})[0], {"a": 0 * ONES})


def test_a_state_dict_loads_into_its_model(run):
    torch = pytest.importorskip("torch")

    def model(k):
        torch.manual_seed(k)
        layers = torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4), torch.nn.Linear(4, 1).bfloat16()
        return torch.nn.Sequential(*layers)

    got = run(WEIGHTS, range(5), lambda k: model(k).state_dict(), **CODED)[0]
    states = [model(k).state_dict() for k in range(5)]
    for state in states:
        state.update(
            {k: v.float() if v.is_floating_point() else v.double() for k, v in state.items()}
        )
    assert_same(got, weighted_sum(WEIGHTS[0], states), 1e-3)
    model(0).load_state_dict(got)
    gradient = run([[2]], [0], lambda _: torch.ones(2, requires_grad=True) * 3)[0]
    assert torch.equal(gradient, torch.full((2,), 6.0))


def test_jax_arrays_come_back_as_jax_arrays(run):
    jnp = pytest.importorskip("jax.numpy")
    got = run([[2]], [0], lambda _: [jnp.ones(2, jnp.bfloat16), jnp.arange(3), jnp.ones(())])[0]
    assert_same(got, [jnp.full(2, 2.0), jnp.arange(3) * 2.0, jnp.full((), 2.0)])


def test_no_library_is_imported_for_plain_arrays():
    script = """
import sys, codedcast
assert codedcast.run([[2]], [[1.0]])[0] == 2
print(*{"optree", "narwhals", "ml_dtypes", "pandas", "polars", "xarray"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
