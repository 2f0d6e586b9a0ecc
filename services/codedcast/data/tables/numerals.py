"""Numbers as people and spreadsheets write them."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal

import numpy as np

from codedcast.data.matrix import checked_weights
from codedcast.errors import InputError
from codedcast.fields import REAL, Array, Field
from codedcast.fields.checks import EXACT_IN_FLOAT


class Stored(str):
    """The text of a number that a workbook holds as a number, so its point is never in doubt."""


_NUMBER = re.compile(r"[-+−(]?[.,]?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?\s?[%)-]?")
_COMPLEX = re.compile(r"\(?[-+]?[\d.][-+\d.eE]*j\)?")
_MISSING = re.compile(r"[-+]?(nan|inf|infinity)|n/?a|null|#[a-z/0]+[!?]|#n/a|-", re.IGNORECASE)
_MARKS = re.compile(r"^\W+|(?<=\w)\W+$")  # These surround the numbers in $100, <5 and 10*.
# Statistics offices write a mark such as (D) or .. in place of a number that they withhold.
_WITHHELD = re.compile(r"[(\[][A-Za-z][)\]]|[-.…:*?\u2013\u2014]+")
_WHOLE = re.compile(r"0|[1-9][0-9]*")
_DECIMAL_OR_THOUSANDS = re.compile(r"[-+(]?[1-9]\d{0,2}[.,]\d{3}\s?[%)]?")
_FORMS = {
    mark: re.compile(
        rf"[-+]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([{other}' ]\d{{3}})+)"
        rf"([{mark}]\d*)?([eE][-+]?\d{{1,4}})?"
    )
    for mark, other in (".,", ",.")
}
_SPREADSHEET_INTEGERS = 10**15  # A spreadsheet keeps 15 digits of what is typed.


def is_number(cell: str) -> bool:
    """Whether a stripped cell looks like a weight. Leading zeros mark an id instead."""
    return bool(_NUMBER.fullmatch(cell) or _COMPLEX.fullmatch(cell)) and not (
        cell[0] == "0" and cell[1:2].isdigit()
    )


def is_whole(cell: str) -> bool:
    """Whether a stripped cell could be either a weight or an id."""
    return bool(_WHOLE.fullmatch(cell))


def is_name(cell: str) -> bool:
    """Whether a stripped cell is neither empty, a weight, nor a mark for a missing weight."""
    return bool(cell) and not is_number(cell) and not _MISSING.fullmatch(cell)


def may_be_weight(cell: str) -> bool:
    """Whether a stripped cell is a weight, also one that is missing, marked or mistyped."""
    bare = _MARKS.sub("", cell).replace("O", "0") if any(map(str.isdigit, cell)) else cell
    return bool(_WITHHELD.fullmatch(cell) or (cell and not (is_name(cell) and is_name(bare))))


def holds_names(cells: Sequence[str]) -> bool:
    """Whether a column holds names, as against weights with a slip among them."""
    names = sum(map(is_name, cells))
    padded = any(cell.isdigit() and is_name(cell) for cell in cells)
    return padded or 2 * names > len(cells)


def decimal_mark(batches: Iterable[list[str]]) -> str | None:
    """The decimal mark of the first cell that can be read in only one way, if there is one."""
    for cells in batches:
        text = "".join(cells)
        if "." not in text and "," not in text:
            continue
        for cell in cells:
            if ("." in cell or "," in cell) and not isinstance(cell, Stored):
                number = _plain(cell).removesuffix("%").strip()
                marks = [mark for mark, form in _FORMS.items() if form.fullmatch(number)]
                if len(marks) == 1:
                    return marks[0]
    return None


class Numerals:
    """Reads the cells of one sheet as checked weights, with that sheet's decimal mark."""

    def __init__(self, field: Field, mark: str | None, points_may_group: bool) -> None:
        self._field = field
        self._exact = field.name != REAL.name
        self._mark = mark
        self._ambiguous = "" if mark else ".," if points_may_group else ","

    def weights(self, cells: list[str], place: Callable[[int], str]) -> Array:
        """The weights in `cells`, where an empty cell is zero. An error names `place(position)`."""
        values = self._all_at_once(cells)
        if values is None:
            values = np.empty(len(cells), dtype=object)
            for at, cell in enumerate(cells):
                try:
                    values[at] = self._number(cell)
                except InputError as error:
                    raise InputError(f"{place(at)}: {cell.strip()!r:.60} {error}") from None
        return checked_weights(values, self._field, place)

    def _all_at_once(self, cells: list[str]) -> Array | None:
        """The fast path, for cells that are all plain numbers. None if any needs a closer look."""
        text = "".join(cells)
        odd_points = "." in text and (self._mark == "," or "." in self._ambiguous)
        if "_" in text or (odd_points and any("." in c for c in cells if type(c) is not Stored)):
            return None
        digits = [cell.replace(",", ".") for cell in cells] if self._mark == "," else cells
        if self._exact and ("." in text or "," in text):
            digits = [cell.removesuffix(".0") for cell in digits]
        if not all(digits):
            digits = [cell or "0" for cell in digits]
        read, dtype = (int, np.int64) if self._exact else (float, np.float64)
        try:
            values: Array = np.fromiter(map(read, digits), dtype, len(digits))
        except (ValueError, OverflowError):
            return None
        largest = _SPREADSHEET_INTEGERS if self._exact else EXACT_IN_FLOAT
        large = np.flatnonzero(~((values > -largest) & (values < largest)))
        if self._exact:
            return None if any(isinstance(cells[at], Stored) for at in large) else values
        return None if len(large) else values

    def _number(self, cell: str) -> int | float | complex:
        if not cell or cell.isspace():
            return 0
        if isinstance(cell, Stored):
            if self._exact and abs(float(cell)) >= _SPREADSHEET_INTEGERS:
                raise InputError("has more digits than a spreadsheet keeps; store it as text")
            return float(cell)
        text = _plain(cell)
        if _COMPLEX.fullmatch(text):
            try:
                return complex(text)
            except ValueError:
                raise InputError("is not a number") from None
        percent = text.endswith("%")
        digits = self._digits(text.removesuffix("%").strip())
        if not self._exact and (percent or not digits.lstrip("+-").isdigit()):
            return float(Decimal(digits) / 100 if percent else digits)
        number = Decimal(digits) / 100 if percent else Decimal(digits)
        if number.adjusted() > 308:
            raise InputError("is too large for a weight")
        if number != number.to_integral_value():
            raise InputError(f"is not a whole number, as weights over {self._field.name} must be")
        return int(number)

    def _digits(self, text: str) -> str:
        """The number with no thousands marks, and a point for its decimal mark."""
        if _DECIMAL_OR_THOUSANDS.fullmatch(text) and any(mark in text for mark in self._ambiguous):
            raise InputError(
                "could have a decimal or a thousands mark; drop the mark if it groups thousands, "
                "or else add a last 0"
            )
        mark = self._mark or "."
        if _FORMS[mark].fullmatch(text):
            return re.sub(rf"[^-+\deE{mark}]", "", text).replace(",", ".")
        if any(form.fullmatch(text) for form in _FORMS.values()):
            raise InputError(f"does not use the decimal mark {mark!r}, as other cells do")
        raise InputError("is not a finite number; for no weight, write 0 or leave the cell empty")


def _plain(cell: str) -> str:
    """The cell with ordinary digits, spaces and sign. Accountants bracket negative numbers."""
    text = cell.strip()
    if not text.isascii():
        text = "".join(" " if char.isspace() else char for char in text)
        text = "".join(str(unicodedata.decimal(char, char)) for char in text)
        text = text.replace("−", "-").replace("\u2019", "'").replace("\uff0e", ".")
    if text[:1] == "(" and text[-1:] == ")" and "j" not in text:
        return "-" + text[1:-1]
    return text
