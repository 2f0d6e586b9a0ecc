"""Delimited text, as people and spreadsheets save it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from codedcast.data.demands import load_demands, load_user_demand
from codedcast.errors import InputError

WIDE = "user,007,Zoë,c\nann,0.5,1234.5,0\nbob,-2,0,3.25\n"
LONG = "user,file,weight\nann,007,0.5\nann,Zoë,1234.5\nbob,007,-2\nbob,c,3.25\n"
WEIGHTS = [[0.5, 1234.5, 0], [-2, 0, 3.25]]
REAL_DATA = Path(__file__).parents[4] / "shared" / "data"


def semicolons(text):
    return text.replace(",", ";").replace(".", ",")


SAVED_AS = {
    "clean": lambda text: text,
    "byte-order mark": lambda text: "\ufeff" + text,
    "windows": lambda text: text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", " | "),
    "aligned with tabs": lambda text: text.replace(",", ",\t"),
    "decimal commas": semicolons,
    "thousands points": lambda text: semicolons(text).replace("1234", "1.234"),
    "thousands spaces": lambda text: semicolons(text).replace("1234", "1\xa0234"),
    "thousands commas": lambda text: text.replace("1234.5", '"1,234.5"'),
    "hint for excel": lambda text: "sep=;\n" + semicolons(text),
    "fenced": lambda text: f"```csv\n{text}```\n",
    "title": lambda text: "Weights\n\n" + text,
    "padded title": lambda text: "Weights,,\n,,\n" + text,
    "title with a comma": lambda text: "Weights, 2024\n" + semicolons(text),
    "export details": lambda text: "Rows,2\nSource,desk\n" + text,
    "group headings": lambda text: "Details,,Values\n" + text,
    "blank rows": lambda text: text.replace("\n", "\n  \n,,\n"),
    "stray spaces": lambda text: text.replace(",", " , "),
    "trailing separators": lambda text: text.replace("\n", ",\n"),
    "empty zeros": lambda text: text.replace(",0,", ",,").replace(",0\n", ",\n"),
    "decomposed accents": lambda text: text.replace("ë", "e\u0308"),
    "typographic minus": lambda text: text.replace("-", "\u2212"),
    "bracketed negatives": lambda text: text.replace("-2", "(2)"),
    "full-width digits": lambda text: text.replace("0.5", "\uff10\uff0e\uff15"),
    "percent": lambda text: text.replace("0.5", "50%"),
    "remarks": lambda text: text.replace("\n", ",ok\n").replace("ok", "Remarks", 1),
}


@pytest.mark.parametrize("change", SAVED_AS)
@pytest.mark.parametrize("clean", [WIDE, LONG], ids=["wide", "long"])
def test_a_table_reads_the_same_however_it_was_saved(write, clean, change):
    demands = load_demands(write(SAVED_AS[change](clean)))
    assert (demands.users, demands.files) == (("ann", "bob"), ("007", "Zoë", "c"))
    assert demands.matrix.toarray().tolist() == WEIGHTS


@pytest.mark.parametrize(
    ("text", "users", "files", "weights"),
    [
        ("1,2,3\n4,5,6\n", None, None, [[1, 2, 3], [4, 5, 6]]),
        ("1 2\n3 4\n", None, None, [[1, 2], [3, 4]]),
        ("0,5;1\n2;0,25\n", None, None, [[0.5, 1], [2, 0.25]]),
        ("1.234,2\n", None, None, [[1.234, 2]]),
        (",1,\n2,,\n", None, None, [[0, 1, 0], [2, 0, 0]]),
        ("1,2,\n3,4,\n", None, None, [[1, 2], [3, 4]]),
        ("1,2\n,\n3,4\n", None, None, [[1, 2], [3, 4]]),
        ("Title\n1,2\n3,4\n", None, None, [[1, 2], [3, 4]]),
        ("1+2j,3\n", None, None, [[1 + 2j, 3]]),
        ("f1,f2\n1,2\n3,4\n", None, ("f1", "f2"), [[1, 2], [3, 4]]),
        ("# a,b\n1,2\n3,4\n", None, ("a", "b"), [[1, 2], [3, 4]]),
        (",0,1\n0,5,6\n1,7,8\n", None, None, [[5, 6], [7, 8]]),
        (",a,b\n7,1,2\n9,3,4\n", ("7", "9"), ("a", "b"), [[1, 2], [3, 4]]),
        ("user,2020,2021\n7,1,2\n", ("7",), ("2020", "2021"), [[1, 2]]),
        ("site,01,02\n03,1,2\n10,3,4\n", ("03", "10"), ("01", "02"), [[1, 2], [3, 4]]),
        ("a,b,user\n1,2,ann\n", ("ann",), ("a", "b"), [[1, 2]]),
        ("user,a,b\nann,,\nbob,1,2\n", ("ann", "bob"), ("a", "b"), [[0, 0], [1, 2]]),
        ("user,a,b\nann,1,\nbob,2,\n", ("ann", "bob"), ("a", "b"), [[1, 0], [2, 0]]),
        ("user,a\nx|y,1\nx|z,2\n", ("x|y", "x|z"), ("a",), [[1], [2]]),
        ("user,a\nann,1\ntotal,5\n", ("ann", "total"), ("a",), [[1], [5]]),
        ("ann,0.5,0.25\nbob,1,2\n", ("ann", "bob"), None, [[0.5, 0.25], [1, 2]]),
        ("user,growth,value\nann,0.5,1\n", ("ann",), ("growth", "value"), [[0.5, 1]]),
        ("user,file,weight\nab,f,1\nAB,f,2\n", ("ab", "AB"), ("f",), [[1], [2]]),
    ],
)
def test_layouts(write, text, users, files, weights):
    demands = load_demands(write(text))
    assert (demands.users, demands.files) == (users, files)
    assert demands.matrix.toarray().tolist() == weights


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("user,a,b\n", "no weights"),
        ("user,Zoë\nann,1\n".encode("cp1252"), "UTF-8"),
        *[
            (WIDE.replace("3.25", bad), "cell D3")
            for bad in ("NaN", "inf", "n/a", "#DIV/0!", "about 3", "1_0", "1e999", "3-")
        ],
        (LONG.replace("-2", "x"), "cell C4"),
        ("1,x,3\n4,5,6\n", "cell B1"),
        ("a,b\n1,2\nx,3\n0.5,6\n", "cell A3"),
        ("user;a;b\nann;1.234;2\n", "cell B2.*decimal or a thousands"),
        ('user,a,b\nann,"1,234",2\n', "cell B2.*decimal or a thousands"),
        ("user;a;b\nann;0,5;0.5\n", "cell C2.*decimal mark"),
        ("1,2;\n3,4;\n", "cell B1"),
        (WIDE + "cy,1\n", "row 4.*2 cells"),
        (WIDE + "cy,1,234.5,0,0\n", "row 4.*5 cells"),
        (WIDE + 'cy,"1,2,3\n', "not valid CSV"),
        (WIDE + "ann,1,2,3\n", "user 'ann' is repeated"),
        ("user,a,a\nann,1,2\n", "file 'a' is repeated"),
        (LONG + "ann,007,0\n", "user 'ann', file '007'.*repeated"),
        *[
            (LONG + f"{name},c,1\n", "look like one user")
            for name in ("ANN", "ann.", "\uff41\uff4e\uff4e")
        ],
        (WIDE + "Total,-1.5,1234.5,3.25\n", "totals"),
        ("user,a,b,Total\nann,1,2,3\n", "totals"),
        (LONG + "Total,,1236.25\n", "cell B6.*names no file"),
        (WIDE.replace("ann", ""), "cell A2.*names no user"),
        ("user,a,,b\nann,1,2,3\n", "cell C1.*names no file"),
        ("user,a,,b\n" + "".join(f"u{n},1,,2\n" for n in range(1200)) + "z,1,5,2\n", "cell C1202"),
        ("1,\n,\n,2\n", "row 2 could be a gap"),
        ("ann,1,2\nbob,3,4\n", "header or weights"),
        ("user_1,1,2\nuser_2,3,4\n", "header or weights"),
        ("0,1,2\n0.5,0.5,0\n", "header or weights"),
        ("hrr,f1,f2\n1,0.5,0.5\n2,1,0\n", "ids or weights"),
        ("week,model,weight\nw1,m1,0.5\nw2,m2,1\n", "--long week,model,weight"),
        ("fips,hrr,x\n01001,1,0.5\n01001,7,0.5\n10001,1,1\n", "--long fips,hrr,x"),
        ("i,j,v\n0,0,1\n1,1,2\n", "--long i,j,v"),
        ("src,dst,x\n0,0,1\n0,1,2\n1,0,3\n1,1,4\n", "--long src,dst,x"),
        ("0,0,0.5\n0,1,2\n1,0,3\n1,1,4\n", "long table"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_faulty_or_doubtful_table_is_refused_with_its_cause(write, text, message):
    with pytest.raises(InputError, match=message):
        load_demands(write(text))


def test_long_names_its_columns_in_any_order_and_case(write):
    path = write("Report\nW,note,Shard,Team\n0.5,x,01,a\n2,y,02,b\n")
    demands = load_demands(path, long="team, shard,w")
    assert (demands.users, demands.files) == (("a", "b"), ("01", "02"))
    assert demands.matrix.toarray().tolist() == [[0.5, 0], [0, 2]]
    with pytest.raises(InputError, match="'group' is not one of"):
        load_demands(path, long=["group", "shard", "w"])
    with pytest.raises(InputError, match="three different columns"):
        load_demands(path, long="team,shard")


def test_a_late_cell_settles_the_decimal_mark(write):
    demands = load_demands(write("1.234;1\n" * 20_000 + "0,5;1\n"))
    assert demands.matrix[[0, 20_000], [0, 0]].tolist() == [1234, 0.5]


@pytest.mark.parametrize("spelling", ["{}", "{}.0", "{}.000", '"{:,}"'])
def test_large_integers_stay_exact_or_are_refused(write, spelling):
    large = 2**60 + 1
    path = write(f"1,{spelling.format(large)}\n")
    assert load_demands(path, "int").matrix.data.tolist() == [1, large]
    if "." not in spelling:
        with pytest.raises(InputError, match=r"cell B1.*int"):
            load_demands(path)


@pytest.mark.parametrize("bad", ["11", "-1", "0.5", "1.00000000000000000001"])
def test_a_value_outside_the_field_names_its_cell(write, bad):
    with pytest.raises(InputError, match="cell B2"):
        load_demands(write(f"1,2\n3,{bad}\n"), "GF(11)")


@settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck), max_examples=60)
@given(st.integers(1, 5), st.integers(1, 5), st.sampled_from(",;\t"), st.booleans(), st.data())
def test_what_pandas_writes_reads_back(write, height, width, separator, labelled, data):
    cells = st.sampled_from([0.0, 1.0, 2.0]) | st.floats(-1e6, 1e6).map(lambda x: x / 7)
    values = np.reshape(
        data.draw(st.lists(cells, min_size=height * width, max_size=height * width)),
        (height, width),
    )
    frame = pd.DataFrame(values)
    if labelled:
        frame = frame.add_prefix("f").add_prefix("u", axis=0)
    text = frame.to_csv(sep=separator, decimal="," if separator == ";" else ".")
    assert load_demands(write(text)).matrix.toarray().tolist() == values.tolist()


@pytest.mark.parametrize(
    ("text", "suffix", "files"),
    [
        ("0.5,0,2\n", ".csv", None),
        ("0.5\n0\n2\n", ".txt", None),
        ("weight\n0.5\n0\n2\n", ".csv", None),
        ("a,b,c\n0.5,0,2\n", ".csv", ("a", "b", "c")),
        ("a,0.5\nb,\nc,2\n", ".csv", ("a", "b", "c")),
        (",0\na,0.5\nb,0\nc,2\n", ".csv", ("a", "b", "c")),
        ("file;weight\n1;0,5\n2;0\n3;2\n", ".csv", ("1", "2", "3")),
        ("shard,weight\nann,0.5\nb,0\nc,2\n", ".csv", ("ann", "b", "c")),
        ("user,a,b,c\nbob,1,1,1\nann,0.5,0,2\n", ".csv", ("a", "b", "c")),
        ("user,file,weight\nann,a,0.5\nbob,b,1\nann,c,2\n", ".csv", ("a", "b", "c")),
        ("[0.5, 0, 2]", ".json", None),
        ('{"a": 0.5, "b": 0, "c": 2}', ".json", ("a", "b", "c")),
        ('{"bob": [1, 1, 1], "ann": [0.5, 0, 2]}', ".json", None),
    ],
)
def test_one_users_demand(write, text, suffix, files):
    demands = load_user_demand(write(text, suffix), "ann", "real")
    assert (demands.users, demands.files) == (("ann",), files)
    assert demands.matrix.toarray().tolist() == [[0.5, 0, 2]]


@pytest.mark.parametrize("text", [WIDE, "user,a,b\nann,1,2\n", "1,2\n3,4\n"])
def test_a_user_never_takes_anothers_row(write, text):
    with pytest.raises(InputError, match="no row for the user 'anne'"):
        load_user_demand(write(text), "anne", "real")


@pytest.mark.skipif(not REAL_DATA.is_dir(), reason="the real demand matrices are absent")
@pytest.mark.parametrize(
    ("name", "field", "long", "shape"),
    [
        ("ibge_use_2021_68.csv", None, None, (68, 128)),
        ("flusight_trained_mean_weights.csv", None, "week,model,weight", (26, 23)),
        ("delphi_fips_hrr_table.csv", None, "hrr,fips,weight", (306, 3143)),
        ("lp_afiro.mtx", None, None, (27, 51)),
        ("backblaze_rs_17_3_gf256.csv", "GF(2^8)", None, (3, 17)),
    ],
)
def test_real_demands(name, field, long, shape):
    assert load_demands(REAL_DATA / name, field, long).matrix.shape == shape
    if long:
        with pytest.raises(InputError, match="--long"):
            load_demands(REAL_DATA / name)
