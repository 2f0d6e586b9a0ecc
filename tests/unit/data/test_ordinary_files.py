"""Published tables: descriptions, disclaimers, compression and stray cells."""

import bz2
import gzip
import json
import lzma
import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

import codedcast
from codedcast.data import compression
from codedcast.data.demands import load_demands
from codedcast.data.tables import extents, workbooks
from codedcast.errors import InputError

WIDE = "user,gold,oil\nann,1,2\nbob,3,4\n"
LONG = "user,file,weight\nann,gold,1\nann,oil,2\nbob,gold,3\nbob,oil,4\n"


def assert_is_the_table(demands):
    assert (demands.users, demands.files) == (("ann", "bob"), ("gold", "oil"))
    assert demands.matrix.toarray().tolist() == [[1, 2], [3, 4]]


def under_header(table, row):
    return table.replace("\n", f"\n{row}\n", 1)


def workbook(folder, text, **cells):
    book = openpyxl.Workbook()
    for line in text.splitlines():
        book.active.append([int(it) if it.isdigit() else it for it in line.split(",")])
    for name, value in cells.items():
        book.active[name] = value
    book.save(folder / "demands.xlsx")
    return folder / "demands.xlsx"


@pytest.mark.parametrize(
    ("table", "row"),
    [
        (WIDE, "Name of the user,Ounces held,Barrels held"),
        (WIDE, ",Ounces,Barrels"),
        (WIDE, "units,oz,bbl"),
        (WIDE, "Desk,Gold (2024),Oil (2024)"),
        (WIDE, "Desk,(oz),(bbl)"),
        (LONG, "User name,Commodity,Share held"),
        (LONG, "Desk,Commodity,Portfolio weight"),
        (LONG, ",,%"),
        (LONG, ",,-"),
        (WIDE, ",-,-"),
        (WIDE, ",-,kg"),
    ],
)
def test_a_row_of_descriptions_is_named_and_can_be_skipped(write, tmp_path, table, row):
    for path in write(under_header(table, row)), workbook(tmp_path, under_header(table, row)):
        with pytest.raises(InputError, match=r"row 2.*skip_rows=\[2\]"):
            load_demands(path)
        assert_is_the_table(load_demands(path, skip_rows=[2]))


def test_descriptions_over_columns_of_codes(write):
    text = "fips,hrr,afact\nCounty code,Region,Allocation factor\n01001,7,0.25\n01001,9,0.75\n"
    demands = load_demands(write(text), long="hrr,fips,afact", skip_rows=[2])
    assert demands.matrix.toarray().tolist() == [[0.25], [0.75]]


@pytest.mark.parametrize(
    ("table", "row"),
    [
        (WIDE, "Mary Ann,high,low"),
        (WIDE, "cy,n/a,n/a"),
        (WIDE, "cy,(X),(Z)"),
        (WIDE, "Gold Fund,EUR 10,EUR 25"),
        (LONG, "user9,tin,l.5"),
        (WIDE, "cy,-,-"),
        (WIDE, "cy,1O,2O"),
        (WIDE, "user zed,not known,not given"),
        (WIDE, "cy,Gold price,5"),
        (LONG, "cy,tin,high"),
        (LONG, "cy,gold,same weight"),
        (LONG, "Mary Ann,tin ore,weight unknown"),
    ],
)
def test_a_row_that_might_be_data_is_never_skipped(write, table, row):
    with pytest.raises(InputError, match="row 2"):
        load_demands(write(under_header(table, row)))


@pytest.mark.parametrize("table", [WIDE, LONG])
@pytest.mark.parametrize(
    "notes",
    [
        '"Holdings may change at any time, and are not advice."',
        "Holdings may change at any time, and are not advice.",
        "\nSource: the exchange\nNote: prices of 2024",
        "Past results are no guide to the future.,,",
        ",,\nPast results are no guide to the future,,\n,,",
        "© 2024 Acme Inc.",
        "Source: the exchange, 2024,",
        "† cy,$10,$20",
        "Disclaimer\nThis file is given as it is.\nNothing in it is an offer to sell.",
    ],
)
def test_notes_below_the_table_are_named_until_all_are_skipped(write, tmp_path, table, notes):
    text = f"{table}{notes}\n"
    for path in write(text), workbook(tmp_path, text.replace('"', "")):
        skipped = []
        with pytest.raises(InputError, match="skip_rows"):
            load_demands(path)
        for _ in notes.splitlines():
            try:
                load_demands(path, skip_rows=skipped)
            except InputError as error:
                skipped = json.loads(re.search(r"skip_rows=(\[.*\])", str(error))[1])
        assert_is_the_table(load_demands(path, skip_rows=skipped))


@pytest.mark.parametrize("rows", ["cy", "cy,5", "Past results are no guide.\ncy,5,6"])
def test_a_last_row_that_was_cut_short_is_refused(write, rows):
    with pytest.raises(InputError, match="row 4"):
        load_demands(write(f"{WIDE}{rows}\n"))


@pytest.mark.parametrize(
    ("first", "last"),
    [
        ("ann", "bob"),
        ("ann", "Mary Ann"),
        ("Mining of coal and lignite", "Manufacture of other goods n.e.c."),
    ],
)
def test_a_last_user_with_no_weights_is_kept(write, first, last):
    assert load_demands(write(f"user,a,b\n{first},1,2\n{last},,\n")).users == (first, last)


def test_a_last_row_that_could_be_a_note_is_a_user_once_it_has_a_zero(write):
    text = f"{WIDE}Manufacture of wood and paper,,"
    with pytest.raises(InputError, match=r"row 4.*write a 0"):
        load_demands(write(text))
    assert load_demands(write(text + "0")).users[-1] == "Manufacture of wood and paper"


def test_a_name_with_a_stray_control_character_is_not_a_second_user(write):
    with pytest.raises(InputError, match="look like one user"):
        load_demands(write(LONG.replace("ann", "ann\0", 1)))


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_compressed_files(write, module):
    suffix = {gzip: ".gz", bz2: ".bz2", lzma: ".xz"}[module]
    assert_is_the_table(load_demands(write(module.compress(WIDE.encode()), f".csv{suffix}")))
    market = module.compress(b"%%MatrixMarket matrix coordinate real general\n1 2 1\n1 2 3.0\n")
    assert load_demands(write(market, f".mtx{suffix}")).matrix.toarray().tolist() == [[0, 3]]
    for damaged in market[:-9], b"plain text":
        with pytest.raises(InputError, match=re.escape(f"demands.mtx{suffix}")):
            load_demands(write(damaged, f".mtx{suffix}"))


def test_a_zip_of_one_file(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "w.zip", "w") as archive:
        archive.writestr("w.csv", LONG)
        archive.writestr("__MACOSX/._w.csv", "")
    assert_is_the_table(load_demands(tmp_path / "w.zip"))
    monkeypatch.setattr(compression, "MAX_UNPACKED_BYTES", 10)
    with pytest.raises(InputError, match="unpacks to more"):
        load_demands(tmp_path / "w.zip")


@pytest.mark.parametrize("cell", ["XFD6000", "C1048576", "ALL5000"])
def test_a_stray_cell_is_named_before_the_sheet_is_loaded(tmp_path, monkeypatch, cell):
    monkeypatch.setattr(workbooks, "calamine", None)
    with pytest.raises(InputError, match=f"cell {cell}"):
        load_demands(workbook(tmp_path, WIDE, **{cell: "x"}))


def test_a_far_cell_that_is_only_styled_does_no_harm(tmp_path):
    book = openpyxl.load_workbook(path := workbook(tmp_path, WIDE))
    book.active["XFD9000"].font = openpyxl.styles.Font(bold=True)
    book.save(path)
    assert_is_the_table(load_demands(path))


ODS = """<d xmlns:t="urn:oasis:names:tc:opendocument:xmlns:table:1.0"
xmlns:o="urn:oasis:names:tc:opendocument:xmlns:office:1.0"><t:table>
<t:table-row t:number-rows-repeated="5999"><t:table-cell/></t:table-row><t:table-row>
<t:table-cell t:number-columns-repeated="16383"/><t:table-cell o:value-type="string"/>
</t:table-row></t:table></d>"""
XLSB = b"\x00\x04" + (5999).to_bytes(4, "little") + b"\x02\x04" + (16383).to_bytes(4, "little")


@pytest.mark.parametrize(
    ("part", "data"), [("content.xml", ODS), ("xl/worksheets/sheet1.bin", XLSB)]
)
def test_stray_cells_in_the_other_zipped_formats(tmp_path, part, data):
    with zipfile.ZipFile(tmp_path / "book", "w") as archive:
        archive.writestr(part, data)
        with pytest.raises(InputError, match="XFD6000"):
            extents.check_extents(archive)


def test_errors_say_what_to_do_about_pivots_and_transposed_tables():
    rows = pd.DataFrame({"u": ["ann", "bob"], "f": ["gold", "oil"], "w": [1.0, 2.0]})
    pivot = rows.pivot(index="u", columns="f", values="w")
    for weights in pivot, pivot.to_numpy(), pivot.astype("Float64"):
        with pytest.raises(InputError, match=r"fillna\(0\)"):
            load_demands(weights)
    for weights, files in (pivot.fillna(0).T, {"gold": 1, "oil": 2}), (np.ones((3, 2)), [1, 2, 3]):
        with pytest.raises(InputError, match="transpose"):
            codedcast.run(weights, files)


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        ({"x" * 70_000: {"a": 1}}, "70,000 characters"),
        ({"ann": {"x" * 9000: 1}}, "matches no file"),
        ({"x" * 9000: {"a": float("nan")}}, "finite"),
        ({"ann": "x" * 20_000}, "not weights"),
    ],
)
def test_errors_quote_little(weights, cause):
    with pytest.raises(InputError, match=cause) as raised:
        codedcast.run(weights, {"a": 1})
    assert len(str(raised.value)) < 400
