"""Codecs for pandas, xarray, polars and Arrow. Labels, dtypes and attributes are kept."""

import io
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from codedcast.data.values.kinds import Codec, library, refuse


def _pandas(name: str) -> Callable[..., Any]:
    return lambda *arguments: getattr(library("pandas"), name)(*arguments)


def _split_column(column: Any) -> list[Any]:
    """The values of a Series or an Index: a word for their layout, then their parts."""
    pd, dtype, array = library("pandas"), column.dtype, column.array
    if isinstance(dtype, np.dtype):
        return ["numpy", column.to_numpy()]
    if isinstance(dtype, pd.CategoricalDtype):
        return ["categories", array.codes, dtype.categories, dtype.ordered]
    if isinstance(dtype, pd.DatetimeTZDtype):
        return ["zoned", array.tz_convert(None).to_numpy(), _zone(dtype.tz)]
    if isinstance(dtype, pd.PeriodDtype):
        return ["periods", pd.PeriodIndex(array).asi8, array.freqstr]
    if isinstance(dtype, pd.IntervalDtype):
        return ["intervals", array.left, array.right, array.closed]
    if isinstance(dtype, pd.ArrowDtype):
        return ["arrow", array.__arrow_array__()]
    if isinstance(dtype, pd.StringDtype):
        texts = array.to_numpy(object, na_value=None).tolist()
        return ["text", texts, "string" if dtype.na_value is pd.NA else "str"]
    if isinstance(array, pd.arrays.IntegerArray | pd.arrays.FloatingArray | pd.arrays.BooleanArray):
        return ["nullable", array.to_numpy(dtype.numpy_dtype, na_value=False), array.isna()]
    return refuse(f"a column of {dtype}", "convert it with astype()")


def _join_column(layout: str, *parts: Any) -> Any:
    pd = library("pandas")
    match layout:
        case "categories":
            return pd.Categorical.from_codes(*parts)
        case "zoned":
            return pd.array(parts[0]).tz_localize("UTC").tz_convert(parts[1])
        case "periods":
            return pd.PeriodIndex.from_ordinals(parts[0], freq=parts[1]).array
        case "intervals":
            return pd.arrays.IntervalArray.from_arrays(*parts)
        case "arrow":
            return pd.arrays.ArrowExtensionArray(*parts)
        case "text":
            return pd.array(*parts)
        case "nullable":
            kinds = {"b": pd.arrays.BooleanArray, "f": pd.arrays.FloatingArray}
            return kinds.get(parts[0].dtype.kind, pd.arrays.IntegerArray)(*parts)
    return parts[0]


def _zone(zone: Any) -> Any:
    """Before version 3, pandas used pytz, whose zones it finds again by their names, if any."""
    return getattr(zone, "zone", None) or zone


def _split_index(index: Any) -> list[Any]:
    frequency = None
    if index.dtype.kind in "mM" and getattr(index, "freq", None) is not None:
        # Some frequencies, such as a calendar of holidays, can't be made again from their names.
        with suppress(ValueError):
            if library("pandas").tseries.frequencies.to_offset(index.freqstr) == index.freq:
                frequency = index.freqstr
    return [_split_column(index), index.name, frequency]


def _join_index(column: list[Any], name: Any, frequency: str | None) -> Any:
    values = _join_column(*column)
    # With no dtype, pandas would infer another one for a column of objects.
    index = library("pandas").Index(values, values.dtype, name=name, tupleize_cols=False)
    return type(index)(index, freq=frequency) if frequency else index


def _join_series(column: list[Any], index: Any, name: Any, attributes: dict[Any, Any]) -> Any:
    values = _join_column(*column)
    series = library("pandas").Series(values, index, values.dtype, name, copy=False)
    series.attrs = attributes
    return series


def _split_frame(frame: Any) -> list[Any]:
    dtypes = set(frame.dtypes)
    uniform = len(dtypes) == 1 and isinstance(dtypes.pop(), np.dtype)
    body = frame.to_numpy() if uniform else [_split_column(it) for _, it in frame.items()]
    return [body, frame.index, frame.columns, frame.attrs]


def _join_frame(body: Any, index: Any, titles: Any, attributes: dict[Any, Any]) -> Any:
    pd = library("pandas")
    if isinstance(body, np.ndarray):
        frame = pd.DataFrame(body, index, titles, body.dtype, copy=False)
    else:
        columns = {at: _join_series(column, None, None, {}) for at, column in enumerate(body)}
        frame = pd.DataFrame(columns, range(len(index)), copy=False)
        frame.index, frame.columns = index, titles
    frame.attrs = attributes
    return frame


def _split_timestamp(stamp: Any) -> list[Any]:
    return [stamp.to_datetime64(), _zone(stamp.tz)]


def _join_timestamp(instant: np.datetime64, zone: Any) -> Any:
    stamp = library("pandas").Timestamp(instant)
    return stamp if zone is None else stamp.tz_localize("UTC").tz_convert(zone)


def _split_variable(variable: Any) -> tuple[Any, ...]:
    return variable.dims, variable.to_numpy(), dict(variable.attrs)


def _split_coordinates(owner: Any) -> list[Any]:
    """An index goes as pandas has it wherever an array would lose its levels, zone or order."""
    coordinates, stacked, unusual = {}, {}, {}
    for name, coordinate in owner.coords.items():
        index = pandas_index(owner, name)
        if index is None and name in owner.xindexes:
            kind = type(owner.xindexes[name]).__name__
            refuse(f"xarray's {kind}", f"remove it with drop_indexes({name!r})")
        if index is not None and index.nlevels > 1:
            stacked[coordinate.dims[0]] = index
            continue
        if index is not None and not isinstance(coordinate.dtype, np.dtype):
            coordinates[name] = coordinate.dims, index, dict(coordinate.attrs)
        else:
            coordinates[name] = _split_variable(coordinate.variable)
        # Left to itself, xarray indexes just the coordinates that are named as their dimension.
        if (index is not None) != (coordinate.dims == (name,)):
            unusual[name] = index is not None
    return [coordinates, stacked, unusual] if unusual else [coordinates, stacked]


def pandas_index(owner: Any, name: object) -> Any:
    """The pandas Index by which xarray aligns this coordinate, or None."""
    index = owner.xindexes.get(name)
    return index.index if isinstance(index, library("xarray.indexes").PandasIndex) else None


def _with_coordinates(
    owner: Any,
    coordinates: dict[Any, Any],
    stacked: dict[Any, Any],
    unusual: dict[Any, bool] | None = None,
) -> Any:
    for name, index in stacked.items():
        levels = library("xarray").Coordinates.from_pandas_multiindex(index, name)
        owner = owner.assign_coords(levels)
    owner = owner.assign_coords(coordinates)
    for name, is_indexed in (unusual or {}).items():
        owner = owner.set_xindex([name]) if is_indexed else owner.drop_indexes([name])
    return owner


def _join_data_array(variable: tuple[Any, ...], name: Any, *coordinates: Any) -> Any:
    dims, data, attributes = variable
    array = library("xarray").DataArray(data, dims=dims, name=name, attrs=attributes)
    return _with_coordinates(array, *coordinates)


def _split_dataset(dataset: Any) -> list[Any]:
    variables = {name: _split_variable(it.variable) for name, it in dataset.data_vars.items()}
    return [variables, dict(dataset.attrs), *_split_coordinates(dataset)]


def _join_dataset(variables: dict[Any, Any], attributes: dict[Any, Any], *coordinates: Any) -> Any:
    return _with_coordinates(library("xarray").Dataset(variables, attrs=attributes), *coordinates)


def _split_polars(frame: Any) -> list[Any]:
    if any(dtype.is_object() for dtype in frame.dtypes):
        refuse("a polars column of Python objects", "cast it to a native dtype")
    return [frame.rechunk().write_ipc_stream(None).getvalue()]


def _join_polars(data: bytes) -> Any:
    return library("polars").read_ipc_stream(io.BytesIO(data))


def _split_arrow(table: Any) -> list[Any]:
    sink = io.BytesIO()
    with library("pyarrow.ipc").new_stream(sink, table.schema) as writer:
        writer.write(table)
    return [sink.getvalue()]


def _read_arrow(data: bytes) -> Any:
    return library("pyarrow.ipc").open_stream(data)


def _split_arrow_column(column: Any) -> list[Any]:
    return _split_arrow(library("pyarrow").table({"": column}))


_INDEXES = "Index", "DatetimeIndex", "TimedeltaIndex", "PeriodIndex", "IntervalIndex"
_ARROW_ARRAYS = (
    *(f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)),
    *("Boolean", "Float", "Double", "String", "LargeString", "Binary", "Date32", "Timestamp"),
    *("Decimal128", "Dictionary", "List", "LargeList", "FixedSizeList", "Struct"),
)

CODECS = {
    **{f"pandas.{name}": Codec(_split_index, _join_index) for name in _INDEXES},
    "pandas.CategoricalIndex": Codec(_split_index, _join_index),
    "pandas.RangeIndex": Codec(
        lambda it: [it.start, it.stop, it.step, it.name],
        lambda start, stop, step, name: library("pandas").RangeIndex(start, stop, step, name=name),
    ),
    "pandas.MultiIndex": Codec(
        lambda it: [list(it.levels), list(it.codes), None, list(it.names)], _pandas("MultiIndex")
    ),
    "pandas.Series": Codec(
        lambda it: [_split_column(it), it.index, it.name, it.attrs], _join_series
    ),
    "pandas.DataFrame": Codec(_split_frame, _join_frame),
    "pandas.Categorical": Codec(lambda it: _split_column(_pandas("Series")(it)), _join_column),
    "pandas.Timestamp": Codec(_split_timestamp, _join_timestamp),
    "pandas.Timedelta": Codec(lambda it: [it.to_timedelta64()], _pandas("Timedelta")),
    "pandas.Period": Codec(
        lambda it: [it.ordinal, it.freqstr],
        lambda ordinal, frequency: library("pandas").Period(ordinal=ordinal, freq=frequency),
    ),
    "pandas.Interval": Codec(lambda it: [it.left, it.right, it.closed], _pandas("Interval")),
    "pandas.NaTType": Codec(lambda _: [], lambda: library("pandas").NaT),
    "pandas.NAType": Codec(lambda _: [], lambda: library("pandas").NA),
    "xarray.DataArray": Codec(
        lambda it: [_split_variable(it.variable), it.name, *_split_coordinates(it)],
        _join_data_array,
    ),
    "xarray.Dataset": Codec(_split_dataset, _join_dataset),
    "xarray.CFTimeIndex": Codec(
        lambda index: [index.to_numpy(), index.name],
        lambda dates, name: library("xarray").CFTimeIndex(dates, name=name),
    ),
    "polars.DataFrame": Codec(_split_polars, _join_polars),
    "polars.Series": Codec(
        lambda it: _split_polars(it.to_frame()), lambda data: _join_polars(data).to_series()
    ),
    "pyarrow.Table": Codec(_split_arrow, lambda data: _read_arrow(data).read_all()),
    "pyarrow.RecordBatch": Codec(_split_arrow, lambda data: _read_arrow(data).read_next_batch()),
    "pyarrow.ChunkedArray": Codec(_split_arrow_column, lambda it: _read_arrow(it).read_all()[0]),
    **{
        f"pyarrow.{name}Array": Codec(
            _split_arrow_column, lambda data: _read_arrow(data).read_all()[0].combine_chunks()
        )
        for name in _ARROW_ARRAYS
    },
}
