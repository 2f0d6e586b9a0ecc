"""No row of weights is lost, and the options that say how to read a table."""

import itertools

import numpy as np
import openpyxl
import pandas as pd
import pytest

from codedcast.data.alignment import files_for
from codedcast.data.demands import load_demands, load_user_demand
from codedcast.data.library import load_library
from codedcast.data.per_file import per_file
from codedcast.errors import InputError

TRIPS = "york,hull,4\nyork,bath,15\nhull,york,7\n"
WIDE = "user,a,b\nann,1,2\nbob,3,4\n"


def entries(demands):
    rows, columns = demands.matrix.nonzero()
    return {
        (demands.users[row], demands.files[column]): demands.matrix[row, column]
        for row, column in zip(rows, columns, strict=True)
    }


@pytest.mark.parametrize(
    ("text", "long"),
    [
        *[
            (f"{first}\nbob,15,25\ncy,16,26\n", None)
            for first in ("ann,7†,20", "ann,$7,$20", "ann,n/a,(X)", "ann,O.5,1O", "ann,07,20")
        ],
        ("portfolio,0.6,0.4\nbenchmark,0.3,0.7\n", None),
        ("ann,,\nbob,0.5,0.25\ncy,1,2\n", None),
        ("5,x,y\n1,2,3\n4,5,6\n", None),
        (",x,2\n1.5,2,3\n", None),
        ("x,\n1,2\n3,4\n", None),
        ("O.5\n1\n2\n", None),
        ("0,1\n0.25,0.75\n", None),
        ("0;1\n0,25;0,75\n", None),
        ("0,1,2\n5,3,1\n", None),
        ("0,1\n5,3\n", None),
        ("ann,(X),..\nbob,1,2\n", None),
        ("0,1,2\nann,a,1\n", (0, 1, 2)),
        ("user,file,weight\nann,a,1\n", (0, 1, 2)),
        ("ann,1,\nuser,a,b\nzed,1,2\n", None),
        ("ann,a,1\nwho,what,weight\nzed,a,2\n", "who,what,weight"),
        (TRIPS, "york,hull,4"),
        (TRIPS, "hull,york,7"),
        (TRIPS.replace("4", "(X)"), None),
        (TRIPS.replace("4", "(X)"), "york,hull,(X)"),
    ],
)
def test_a_first_row_in_doubt_is_named(write, text, long):
    with pytest.raises(InputError, match=r"row 1\b"):
        load_demands(write(text), long=long)


@pytest.mark.parametrize(
    ("text", "files"),
    [
        ("2024,,\nfund,a,b\nann,1,2\n", ("a", "b")),
        ("Exported,2024\nfund,a,b\nann,1,2\n", ("a", "b")),
        ("Title,,\n,2020,2021\nann,1,2\n", ("2020", "2021")),
        ("region,2020,2021\nann,1,2\n", ("2020", "2021")),
        ("region,NA,EU\nann,1,2\n", ("NA", "EU")),
        ("month,08,09,10\nann,1,2,3\n", ("08", "09", "10")),
    ],
)
def test_a_plain_header_is_found_under_its_titles(write, text, files):
    demands = load_demands(write(text))
    assert (demands.users, demands.files) == (("ann",), files)


def test_the_hint_for_a_long_table_with_no_header_keeps_its_first_row(write):
    path, expected = write(TRIPS), {("york", "hull"): 4, ("york", "bath"): 15, ("hull", "york"): 7}
    with pytest.raises(InputError, match=r"long=\(0, 1, 2\)"):
        load_demands(path)
    with pytest.raises(InputError, match="could be a row of weights"):
        load_demands(pd.read_csv(path))
    frame = pd.read_csv(path, header=None)
    for source in path, frame, frame.add_prefix("c"), frame.to_numpy(), frame.to_numpy().tolist():
        for long in (0, 1, 2), "0,1,2":
            assert entries(load_demands(source, long=long)) == expected
    assert entries(load_demands(path, long=(1, 0, 2)))["bath", "york"] == 15
    assert entries(load_demands(np.array([[3, 1, 0.5]]), long=(0, 1, 2))) == {(3, 1): 0.5}


@pytest.mark.parametrize("weight", ["10*", "(X)", "O.5"])
def test_a_faulty_first_weight_in_one_users_list_is_not_a_header(write, weight):
    with pytest.raises(InputError, match="cell B1"):
        load_user_demand(write(f"a,{weight}\nb,2\n"), "ann", "real", files=["a", "b"])
    path = write("asset,held\nb,2\n")
    assert load_user_demand(path, "ann", "real", files=["a", "b"]).files == ("b",)


@pytest.mark.parametrize("weight", ["", "(X)", "O.5"])
def test_no_hint_takes_a_row_with_a_faulty_weight_for_the_header(write, weight):
    with pytest.raises(InputError) as raised:
        load_demands(write(f"ann,a,{weight}\nbob,b,2\ncy,c,3\n"))
    assert "--long ann" not in str(raised.value)
    assert "skip" not in str(raised.value).rpartition(".csv")[2]


def test_a_note_that_fills_every_column_is_not_a_user(write):
    with pytest.raises(InputError, match=r"row 4.*note or a user"):
        load_demands(write(f"{WIDE}Years: 2019, 2020, 2021\n"))


def test_rows_are_counted_as_a_spreadsheet_does(write):
    path = write('"A title\nof two lines"\n\nuser,a,b\n,kg,kg\nann,1,2\nbob,3,4\nTotal,4,6\n')
    with pytest.raises(InputError, match=r"--skip-rows 4,7 \(skip_rows=\[4, 7\]\)"):
        load_demands(path, skip_rows=[4])
    assert load_demands(path, skip_rows="4,7").users == ("ann", "bob")
    assert load_demands(path, skip_rows=range(4, 8, 3)).users == ("ann", "bob")


def test_sheet_picks_one_and_faults_elsewhere_do_not_matter(tmp_path):
    book = openpyxl.Workbook()
    book.active.append([1, "=1+1"])
    book.active["XFD6000"] = 1
    for row in ["Title"], [None, 1, 2], [None, 3, 4], ["Total", "=B2+B3", "=C2+C3"]:
        (book["Use"] if "Use" in book else book.create_sheet("Use")).append(row)
    book.save(path := tmp_path / "w.xlsx")
    demands = load_demands(path, sheet="Use", skip_rows=[1, 4])
    assert demands.matrix.toarray().tolist() == [[1, 2], [3, 4]]
    del book["Sheet"]
    book.save(path)
    with pytest.raises(InputError, match="'Supply' is not one of the sheets 'Use'"):
        load_demands(path, sheet="Supply")


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        (".csv", {"sheet": "Use"}, "picks a sheet"),
        (".csv", {"sheet": 0}, "name as text"),
        (".csv", {"skip_rows": [4]}, "the last is 3"),
        (".csv", {"skip_rows": [1, 2, 3]}, "every row"),
        *[
            (".csv", {"skip_rows": rows}, "counted from 1")
            for rows in ([0], [-1], [1.5], True, "2-3", itertools.count(1))
        ],
        (".csv", {"long": (0, 1, 3)}, "no column 3"),
        (".csv", {"long": (0, 1, -1)}, "three different"),
        (".csv", {"long": itertools.count()}, "three different"),
        (".json", {"skip_rows": [1]}, "text file or a workbook"),
        ([[1, 2]], {"skip_rows": [1]}, "text file or a workbook"),
        ([[1, 2]], {"sheet": "Use"}, "picks a sheet"),
        ([1, 2, 3], {"long": (0, 1, 2)}, "needs a table"),
    ],
)
def test_no_option_is_ignored(write, source, options, cause):
    with pytest.raises(InputError, match=cause):
        load_demands(write(WIDE, source) if isinstance(source, str) else source, **options)


def test_names_match_in_another_case_only_where_one_file_fits():
    def match(wanted, names):
        return files_for(load_demands({"ann": dict.fromkeys(wanted, 1)}), names, len(names))

    assert match(["OIL", "Gold.NPY"], ["gold", "oil"]) == [1, 0]
    assert match(["Oil", "oil"], ["oil", "Oil"]) == [1, 0]
    with pytest.raises(InputError, match="Did you mean 'oil', 'Oil'"):
        match(["OIL"], ["oil", "Oil"])
    with pytest.raises(InputError, match="name the same file"):
        match(["OIL", "oil"], ["oil"])


def test_per_file_matches_names_as_weights_do():
    entries = per_file({"OIL": 1, "gold": 2})
    assert list(entries.for_files(load_library({"gold": 0, "oil": 0}), None).values) == [2, 1]
    with pytest.raises(InputError, match="no entry for 'Gold'"):
        entries.for_files(load_library({"gold": 0, "Gold": 0}), [1])
