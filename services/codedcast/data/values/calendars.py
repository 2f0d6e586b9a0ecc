"""Codecs for the dates of cftime, which has climate models' calendars, and for pytz's offsets."""

from functools import partial
from typing import Any

from codedcast.data.values.kinds import Codec, library

_FIELDS = "year", "month", "day", "hour", "minute", "second", "microsecond"
_CALENDARS = "360Day", "AllLeap", "Gregorian", "Julian", "NoLeap", "ProlepticGregorian", "TAI"


def _split_date(date: Any) -> list[Any]:
    return [date.calendar, date.has_year_zero, *(getattr(date, name) for name in _FIELDS)]


def _join_date(kind: str, calendar: str, has_year_zero: bool, *fields: int) -> object:
    return getattr(library("cftime"), kind)(*fields, calendar=calendar, has_year_zero=has_year_zero)


CODECS = {
    f"cftime.{kind}": Codec(_split_date, partial(_join_date, kind))
    for kind in ("datetime", *(f"Datetime{calendar}" for calendar in _CALENDARS))
} | {
    "pytz._FixedOffset": Codec(
        lambda zone: [zone.utcoffset(None).total_seconds() / 60],
        lambda minutes: library("pytz").FixedOffset(int(minutes)),
    )
}
