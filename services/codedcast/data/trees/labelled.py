"""Members whose elements have names: those of pandas, xarray, polars and Arrow."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from codedcast.data.trees.labels import AxisLabels, label_text
from codedcast.data.trees.members import Kind, Leaves, Member
from codedcast.data.values.kinds import library
from codedcast.data.values.labelled import pandas_index
from codedcast.data.values.packing import pack_plain, unpack_plain
from codedcast.errors import InputError
from codedcast.fields import Array

Known = dict[str, AxisLabels]
# pandas has two families of dtypes with missing values. These name their twins of a NumPy dtype.
_NULLABLE: dict[str, Callable[[np.dtype[Any]], str]] = {
    "masked": lambda it: it.name if it.kind == "c" else it.name.title().replace("Ui", "UI"),
    "arrow": lambda it: it.name if it.kind == "c" else f"{it.name}[pyarrow]",
}


def _label(member: Member, axis: str, source: Any, known: Known) -> AxisLabels:
    labels = member.labels[axis] = AxisLabels.of(source, known.get(axis))
    return labels


def _in_order(items: Any, labels: AxisLabels) -> list[Any]:
    return [items[at] for at in labels.align(np.arange(labels.count)).tolist()]


def _as_given(leaves: Leaves, labels: AxisLabels) -> list[Any]:
    return [leaves[at] for at in labels.unalign(np.arange(labels.count)).tolist()]


def _keep(member: Member, what: str, items: dict[Any, Any], owner: str = "") -> None:
    """Note what the sum should keep. What can't be sent is left out, since it adds no number."""
    for key, value in items.items():
        with contextlib.suppress(InputError):
            member.extras[pack_plain([what, owner, key])] = pack_plain(value)


def _kept(member: Member, what: str, owner: str = "") -> dict[Any, Any]:
    entries = ((unpack_plain(key), value) for key, value in member.extras.items() if value)
    return {key[2]: unpack_plain(value) for key, value in entries if key[:2] == [what, owner]}


def _split_pandas(value: Any, member: Member, known: Known) -> list[Any]:
    index = _label(member, "index", value.index, known)
    dtypes = {value.dtype} if value.ndim == 1 else set(value.dtypes)
    backends = {_backend_of(dtype) for dtype in dtypes}
    _keep(member, "about", {"backend": backends.pop() if len(backends) == 1 else ""})
    _keep(member, "attrs", value.attrs)
    if value.ndim == 1:
        _keep(member, "about", {"name": value.name})
        return [index.align(value.to_numpy())]
    if len(dtypes) == 1 and isinstance(dtypes.pop(), np.dtype):
        columns = value.to_numpy().T
    else:
        columns = [column.to_numpy() for _, column in value.items()]
    return list(
        map(index.align, _in_order(columns, _label(member, "columns", value.columns, known)))
    )


def _backend_of(dtype: Any) -> str:
    if hasattr(dtype, "pyarrow_dtype"):
        return "arrow"
    return "masked" if hasattr(dtype, "numpy_dtype") else ""


def _join_pandas(member: Member, leaves: Leaves) -> Any:
    pandas, index, about = library("pandas"), member.labels["index"], _kept(member, "about")
    if columns := member.labels.get("columns"):
        data: Any
        if isinstance(leaves, np.ndarray):
            data = index.unalign(columns.unalign(leaves), 1).T
        else:
            data = dict(enumerate(map(index.unalign, _as_given(leaves, columns))))
        result = pandas.DataFrame(data, index.unpacked(), copy=False)
        result.columns = columns.unpacked()
    else:
        values = index.unalign(leaves[0])
        result = pandas.Series(values, index.unpacked(), name=about.get("name"), copy=False)
    for axis, labels in member.labels.items():
        # As in pandas' own sums, labels that came in different orders end up sorted if they can be.
        if not labels.order_digest:
            with contextlib.suppress(TypeError):
                result = result.sort_index(axis=axis)
    if spelling := _NULLABLE.get(about.get("backend", "")):
        dtypes = result.dtypes.map(spelling).to_dict() if columns else spelling(result.dtype)
        result = result.astype(dtypes)
    result.attrs = _kept(member, "attrs")
    return result


def _split_columnar(value: Any, member: Member, known: Known) -> list[Any]:
    """These tables have no labels for their rows, which are added by position."""
    import narwhals

    table = narwhals.from_native(value, eager_only=True, allow_series=True)
    if isinstance(table, narwhals.Series):
        _keep(member, "about", {"name": table.name})
        columns = [table]
    else:
        columns = _in_order(
            [*table.iter_columns()], _label(member, "columns", table.columns, known)
        )
    for column in columns:
        dtype = column.dtype
        while isinstance(dtype, narwhals.Array | narwhals.List):
            dtype = dtype.inner  # type: ignore[assignment]
        if dtype == narwhals.Struct:  # As an array, its fields would be added by position.
            raise InputError(f"an output must have no structs; unnest {column.name!r} first")
        if column.null_count():
            raise InputError(f"an output must have no nulls; fill those of {column.name!r} first")
    return [column.to_numpy() for column in columns]


def _join_columnar(member: Member, leaves: Leaves) -> Any:
    import narwhals

    backend = library(member.kind.partition(".")[0])
    if columns := member.labels.get("columns"):
        data = dict(zip(columns.unpacked(), _as_given(leaves, columns), strict=True))
        return narwhals.from_dict(data, backend=backend).to_native()
    name = _kept(member, "about").get("name", "")
    return narwhals.new_series(name, leaves[0], backend=backend).to_native()


def _axis(dimension: object) -> str:
    return f"dimension {label_text(dimension)}"


def _aligned(variable: Any, member: Member) -> tuple[list[Any], Array]:
    """xarray matches dimensions by name, so they are sorted too."""
    dimensions = sorted(variable.dims, key=label_text)
    values = variable.transpose(*dimensions).to_numpy()
    for axis, dimension in enumerate(dimensions):
        if labels := member.labels.get(_axis(dimension)):
            values = labels.align(values, axis)
    return dimensions, values


def _variable(dimensions: list[Any], values: Array, member: Member, attrs: Any) -> Any:
    """Undo `_aligned`, and put the dimensions in the order given."""
    in_order = sorted(dimensions, key=label_text)
    for axis, dimension in enumerate(in_order):
        if labels := member.labels.get(_axis(dimension)):
            values = labels.unalign(values, axis)
    return library("xarray").Variable(in_order, values, attrs).transpose(*dimensions)


def _leading_indexes(value: Any) -> dict[Any, Any]:
    """The coordinate that orders each dimension: its own, or else one from `set_xindex`."""
    leaders: dict[Any, Any] = {}
    for name in sorted(value.xindexes, key=label_text):
        if pandas_index(value, name) is not None:
            (dimension,) = value.coords.variables[name].dims
            if name == dimension or dimension not in leaders:
                leaders[dimension] = name
    return {dimension: leaders[dimension] for dimension in value.dims if dimension in leaders}


def _split_coordinates(value: Any, member: Member, known: Known) -> list[Any]:
    """Label the member's axes, and keep its other coordinates. Gives the labelled dimensions."""
    leaders, in_leaders = _leading_indexes(value), set()
    for dimension, name in leaders.items():
        index = pandas_index(value, name)
        _label(member, _axis(dimension), index, known)
        in_leaders.update([name, *index.names])
        _keep(member, "attrs", value[name].attrs, _axis(dimension))
        if name != dimension:
            _keep(member, "leaders", {dimension: name})
            _label(member, f"index of {_axis(dimension)}", [name], known)
    for name, coordinate in value.coords.variables.items():
        if name in in_leaders:
            continue
        dimensions, values = _aligned(coordinate, member)
        _keep(member, "coords", {name: [dimensions, values, coordinate.attrs]})
        if name in value.xindexes:
            # The order is settled by now, so any further index must agree at each position.
            placed = list(enumerate(values.ravel()))
            _label(member, f"coordinate {label_text(name)}", placed, known)
            _keep(member, "indexes", {name: pandas_index(value, name) is not None})
    return list(leaders)


def _split_xarray(value: Any, member: Member, known: Known) -> list[Any]:
    indexed = _split_coordinates(value, member, known)
    _keep(member, "attrs", value.attrs)
    if member.kind == "xarray.DataArray":
        _keep(member, "about", {"name": value.name})
        variables = [value.variable]
    else:
        names = _in_order([*value], _label(member, "variables", [*value], known))
        variables = [value.variables[name] for name in names]
        for number, variable in enumerate(variables):
            _keep(member, "attrs", variable.attrs, str(number))
    member.layout = pack_plain([indexed, [list(variable.dims) for variable in variables]])
    aligned = [_aligned(variable, member) for variable in variables]
    member.dimensions = ", ".join(label_text(tuple(dimensions)) for dimensions, _ in aligned)
    return [values for _, values in aligned]


def _join_xarray(member: Member, leaves: Leaves) -> Any:
    xarray = library("xarray")
    indexed, dimensions = unpack_plain(member.layout)
    variables = [
        _variable(own, np.asarray(leaf), member, _kept(member, "attrs", str(number)))
        for number, (own, leaf) in enumerate(zip(dimensions, leaves, strict=True))
    ]
    if names := member.labels.get("variables"):
        named = zip(names.unpacked(), _as_given(variables, names), strict=True)
        result = xarray.Dataset(dict(named))
    else:
        result = xarray.DataArray(variables[0], name=_kept(member, "about").get("name"))
    leaders = _kept(member, "leaders")
    for dimension in indexed:
        index, name = member.labels[_axis(dimension)].unpacked(), leaders.get(dimension, dimension)
        if index.nlevels > 1:
            coordinates = xarray.Coordinates.from_pandas_multiindex(index, dimension)
        else:
            coordinates = {name: (dimension, index, _kept(member, "attrs", _axis(dimension)))}
        result = result.assign_coords(coordinates)
    indexes = _kept(member, "indexes")
    for name, (own, values, attrs) in _kept(member, "coords").items():
        result = result.assign_coords({name: _variable(own, values, member, attrs)})
        if indexes.get(name) and name not in result.xindexes:
            result = result.set_xindex([name])
    for name in leaders.values():
        result = result.set_xindex([name])
    return result.assign_attrs(_kept(member, "attrs"))


_PANDAS, _XARRAY = Kind(_split_pandas, _join_pandas), Kind(_split_xarray, _join_xarray)
_COLUMNAR = Kind(_split_columnar, _join_columnar)
KINDS = {
    "pandas.Series": _PANDAS,
    "pandas.DataFrame": _PANDAS,
    "polars.Series": _COLUMNAR,
    "polars.DataFrame": _COLUMNAR,
    "pyarrow.Table": _COLUMNAR,
    "xarray.DataArray": _XARRAY,
    "xarray.Dataset": _XARRAY,
}
