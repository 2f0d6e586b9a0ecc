"""Excel and OpenDocument workbooks, as sheets of text cells."""

import re
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import python_calamine as calamine

from codedcast.data.names import folded, listed, quoted
from codedcast.data.table_options import Choices
from codedcast.data.tables.extents import check_extents, column_number
from codedcast.data.tables.numerals import Stored, is_number
from codedcast.data.tables.sheets import Sheet, cell_name
from codedcast.errors import InputError

_UNCALCULATED = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f\b[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)


def open_workbook(path: Path, choices: Choices) -> Sheet:
    """The sheet that the caller chose, or else the one visible sheet that holds numbers."""
    formulas, skipped = _inspect(path, choices), choices.skip_rows
    merges = path.suffix.lower() != ".ods"  # Only Excel's formats tell calamine of merged cells.
    try:
        with calamine.CalamineWorkbook.from_path(path) as book:
            tables = {
                name: _cells(
                    book.get_sheet_by_name(name, load_merged_cells=merges), merges, skipped
                )
                for name in _candidates(book, choices.sheet)
            }
    except calamine.CalamineError as error:
        raise InputError(f"this is not a workbook that can be read: {error}") from None
    if formulas:
        raise InputError(
            f"{formulas} has a formula that was never calculated; "
            "open the workbook in a spreadsheet and save it, or leave its row out with --skip-rows"
        )
    names = [name for name, table in tables.items() if _holds_numbers(table)]
    if not names:
        raise InputError(f"there are no numbers in {listed(list(tables)) or 'any visible sheet'}")
    if len(names) > 1:
        raise InputError(
            f"the sheets {listed(names)} all hold numbers; pick one with --sheet (sheet=)"
        )
    rows = tables[names[0]]
    kept = [row for number, row in enumerate(rows, 1) if number not in skipped]
    left = next((at for at in range(len(rows[0])) if any(row[at].strip() for row in kept)), 0)
    return Sheet(
        lambda: enumerate((row[left:] for row in rows), 1),
        skipped,
        points_may_group=True,
        left=left,
    )


def _candidates(book: calamine.CalamineWorkbook, chosen: str | None) -> list[str]:
    sheets = [
        about for about in book.sheets_metadata if about.typ == calamine.SheetTypeEnum.WorkSheet
    ]
    if chosen is None:
        return [
            about.name for about in sheets if about.visible == calamine.SheetVisibleEnum.Visible
        ]
    names = [about.name for about in sheets]
    if chosen in names:
        return [chosen]
    if alike := [name for name in names if folded(name) == folded(chosen)]:
        return alike
    raise InputError(f"--sheet: {quoted(chosen)} is not one of the sheets {listed(names, 20)}")


def _inspect(path: Path, choices: Choices) -> str | None:
    """Refuse a sheet too large for calamine, and find a formula that it would give as empty."""
    if not zipfile.is_zipfile(path):
        return None
    with zipfile.ZipFile(path) as archive:
        parts = _parts_of(archive, choices.sheet) or archive.namelist()
        check_extents(archive, parts)
        for part in parts:
            xml = archive.read(part) if re.match(r"xl/worksheets/.*xml$", part) else b""
            for found in _UNCALCULATED.finditer(xml) if b"<f" in xml else ():
                if int(found[2]) not in choices.skip_rows:
                    return cell_name(int(found[2]), column_number(found[1]) - 1)
    return None


def _parts_of(archive: zipfile.ZipFile, sheet: str | None) -> list[str]:
    """Where an .xlsx file keeps the chosen sheet, so that a fault in another does not matter."""
    index, parts = ("xl/workbook.xml", "xl/_rels/workbook.xml.rels"), archive.namelist()
    if sheet is None or not set(index) <= set(parts):
        return []
    book, links = (ElementTree.fromstring(archive.read(part)) for part in index)
    ids = {
        value
        for element in book.iterfind(".//{*}sheet")
        for key, value in element.items()
        if key.endswith("}id") and folded(element.get("name")) == folded(sheet)
    }
    targets = {link.get("Target", "") for link in links if link.get("Id") in ids}
    return [part for part in parts if {f"/{part}", part.removeprefix("xl/")} & targets]


def _cells(sheet: calamine.CalamineSheet, merges: bool, skipped: frozenset[int]) -> list[list[str]]:
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    table = [[_text(cell) for cell in row] for row in rows]
    for (row, column), (last, _) in sheet.merged_cell_ranges if merges else ():
        inside = row < len(table) and column < len(table[row])
        left_out = skipped.issuperset(range(row + 1, last + 2))
        if inside and not left_out and isinstance(table[row][column], Stored):
            raise InputError(
                f"{cell_name(row + 1, column)} of the sheet {sheet.name!r} is a number merged "
                "over several cells; unmerge it and fill in each"
            )
    return table


def _text(cell: object) -> str:
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        return Stored(repr(cell).removesuffix(".0"))
    return cell.value if isinstance(cell, calamine.CellError) else str(cell)


def _holds_numbers(table: list[list[str]]) -> bool:
    return any(is_number(cell.strip()) for row in table for cell in row)
