"""Codecs for the types of the standard library, NumPy and SciPy."""

import collections
import datetime
import decimal
import fractions
import pathlib
import uuid
import zoneinfo
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from codedcast.data.values.kinds import Codec, library, refuse

_FACTORIES = {
    kind.__name__: kind
    for kind in (bool, int, float, complex, str, bytes, list, tuple, dict, collections.Counter)
}
_DATE = "year", "month", "day"
_TIME = "hour", "minute", "second", "microsecond", "tzinfo", "fold"


def _by_text(kind: Callable[[str], object]) -> Codec:
    return Codec(lambda value: [str(value)], kind)


def _by_fields(kind: Callable[..., object], *names: str) -> Codec:
    return Codec(
        lambda value: [getattr(value, name) for name in names],
        lambda *fields: kind(**dict(zip(names, fields, strict=True))),
    )


def _split_defaultdict(value: collections.defaultdict[Any, Any]) -> list[Any]:
    factory = value.default_factory
    if factory is not None and factory not in _FACTORIES.values():
        refuse("a defaultdict with this factory", "use int, float, list or dict, or a plain dict")
    return [factory and factory.__name__, dict(value)]


def _join_ordered(items: dict[Any, Any], attributes: dict[str, Any]) -> object:
    ordered = collections.OrderedDict(items)
    vars(ordered).update(attributes)  # A PyTorch state_dict keeps its layers' versions here.
    return ordered


def _split_zone(zone: zoneinfo.ZoneInfo) -> list[Any]:
    if zone.key is None:
        refuse("a time zone that was read from a file", "name it, as in ZoneInfo('Europe/Paris')")
    return [zone.key]


def _join_memoryview(data: bytes, form: Any, shape: tuple[int, ...], readonly: bool) -> object:
    view = memoryview(data if readonly else bytearray(data))
    return view.cast(form, shape) if data else view


def _split_memoryview(view: memoryview) -> list[Any]:
    if len(view.format) > 1:
        refuse(f"a memoryview of format {view.format!r}", "use an array")
    return [view.tobytes(), view.format, view.shape, view.readonly]


def _split_objects(array: Any) -> list[Any]:
    """Raw bytes hold every other plain array, so only these come here."""
    if array.dtype.kind != "O":
        refuse(f"an array of {array.dtype}", "convert it with astype(object), or use a list")
    return [list(array.flat), array.shape]


def _join_objects(items: list[Any], shape: tuple[int, ...]) -> object:
    return np.fromiter(items, object, len(items)).reshape(shape)


def _split_sparse(matrix: Any) -> list[Any]:
    indices = [matrix.coords] if matrix.format == "coo" else [matrix.indices, matrix.indptr]
    return [(matrix.data, *indices), matrix.shape]


def _join_sparse(name: str, parts: tuple[Any, ...], shape: tuple[int, ...]) -> object:
    return getattr(library("scipy.sparse"), name)(parts, shape)


CODECS = {
    "builtins.bytearray": Codec(lambda it: [bytes(it)], bytearray),
    "builtins.memoryview": Codec(_split_memoryview, _join_memoryview),
    "builtins.range": Codec(lambda it: [it.start, it.stop, it.step], range),
    "builtins.slice": Codec(lambda it: [it.start, it.stop, it.step], slice),
    "collections.Counter": Codec(lambda it: [dict(it)], collections.Counter),
    "collections.OrderedDict": Codec(lambda it: [dict(it.items()), vars(it)], _join_ordered),
    "collections.defaultdict": Codec(
        _split_defaultdict, lambda name, items: collections.defaultdict(_FACTORIES.get(name), items)
    ),
    "collections.deque": Codec(lambda it: [list(it), it.maxlen], collections.deque),
    "datetime.date": _by_fields(datetime.date, *_DATE),
    "datetime.time": _by_fields(datetime.time, *_TIME),
    "datetime.datetime": _by_fields(datetime.datetime, *_DATE, *_TIME),
    "datetime.timedelta": _by_fields(datetime.timedelta, "days", "seconds", "microseconds"),
    "datetime.timezone": Codec(lambda it: list(it.__getinitargs__()), datetime.timezone),
    "zoneinfo.ZoneInfo": Codec(_split_zone, zoneinfo.ZoneInfo),
    "dateutil.tzutc": Codec(lambda _: [], lambda: library("dateutil.tz").tzutc()),
    "dateutil.tzoffset": Codec(
        lambda it: [it.tzname(None), it.utcoffset(None)],
        lambda name, offset: library("dateutil.tz").tzoffset(name, offset),
    ),
    "decimal.Decimal": _by_text(decimal.Decimal),
    "fractions.Fraction": _by_fields(fractions.Fraction, "numerator", "denominator"),
    "uuid.UUID": _by_text(uuid.UUID),
    "pathlib.PosixPath": _by_text(pathlib.Path),
    "pathlib.PurePosixPath": _by_text(pathlib.PurePosixPath),
    "pathlib.PureWindowsPath": _by_text(pathlib.PureWindowsPath),
    # NumPy's own conversions of these two would drop the zeros at their end.
    "numpy.str_": Codec(lambda it: [str.__str__(it)], np.str_),
    "numpy.bytes_": Codec(lambda it: [bytes(memoryview(it))], np.bytes_),
    "numpy.ndarray": Codec(_split_objects, _join_objects),
    "numpy.record": Codec(lambda it: [np.array([it]).view(np.recarray)], lambda one: one[0]),
    "numpy.MaskedConstant": Codec(lambda _: [], lambda: np.ma.masked),
    "numpy.MaskedArray": Codec(
        lambda it: [it.data, it.mask, it.fill_value, it.hardmask],
        lambda data, mask, fill, hard: np.ma.array(
            data, mask=mask, fill_value=fill, hard_mask=hard
        ),
    ),
} | {
    f"scipy.{layout}_{kind}": Codec(_split_sparse, partial(_join_sparse, f"{layout}_{kind}"))
    for layout in ("csr", "csc", "coo")
    for kind in ("array", "matrix")
}
