"""Workbooks, NumPy files, Matrix Market and JSON."""

import json

import numpy as np
import openpyxl
import pytest
import scipy.io
from scipy import sparse

from codedcast.data.demands import load_demands, load_user_demand
from codedcast.errors import InputError

MATRIX = np.array([[0.5, 0, 1.234], [0, -2, 0]])
BANNER = "%%MatrixMarket matrix coordinate {} general\n"


@pytest.fixture
def workbook(tmp_path):
    def save(rows, edit=lambda book: None):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        edit(book)
        book.save(tmp_path / "demands.xlsx")
        return tmp_path / "demands.xlsx"

    return save


def test_a_workbook_with_a_title_a_margin_and_notes(workbook):
    rows = [["Weights"], [], ["user", "007", 2020, "c"], ["ann", 0.5, None, 1.234], [7, 0, "-2,0"]]
    path = workbook(
        [[None, *row] for row in rows], lambda book: book.create_sheet("Notes").append(["Hello"])
    )
    demands = load_demands(path)
    assert (demands.users, demands.files) == (("ann", "7"), ("007", "2020", "c"))
    assert demands.matrix.toarray().tolist() == MATRIX.tolist()


@pytest.mark.parametrize(
    ("cell", "message"),
    [("#DIV/0!", "#DIV/0!"), ("=1+1", "never calculated"), (2**60 + 1, "store it as text")],
)
def test_a_workbook_cell_that_has_no_sure_value_is_named(workbook, cell, message):
    with pytest.raises(InputError, match=f"cell D2.*{message}"):
        load_demands(workbook([[None, "user", "a", "b"], [None, "ann", 1, cell]]), "int")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda book: book.create_sheet("Old").append([1, 2]), "'Sheet', 'Old'"),
        (lambda book: book.active.merge_cells("A2:B2"), "cell A2.*merged"),
        (lambda book: book.active.cell(1_000_000, 16_000, 1), "limit"),
    ],
)
def test_a_doubtful_workbook_is_refused(workbook, edit, message):
    with pytest.raises(InputError, match=message):
        load_demands(workbook([[1, 2], [3, 4]], edit))


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("d.npy", np.save),
        ("d.npy", lambda path, matrix: np.save(path, np.asfortranarray(matrix, ">f8"))),
        ("d.npz", np.savez),
        ("d.npz", lambda path, matrix: np.savez(path, *matrix)),
        ("d.npz", lambda path, matrix: sparse.save_npz(path, sparse.csc_array(matrix))),
        ("d.mtx", scipy.io.mmwrite),
        ("d.mtx", lambda path, matrix: scipy.io.mmwrite(path, sparse.coo_array(matrix))),
        ("d.JSON", lambda path, matrix: path.write_text(json.dumps(matrix.tolist()), "utf-8-sig")),
    ],
)
def test_matrix_files(tmp_path, name, save):
    save(tmp_path / name, MATRIX)
    demands = load_demands(str(tmp_path / name))
    assert (demands.users, demands.files) == (None, None)
    assert demands.matrix.toarray().tolist() == MATRIX.tolist()


def test_a_vector_is_one_users_demand(tmp_path):
    np.save(tmp_path / "d.npy", [1, 0, 2])
    demands = load_user_demand(tmp_path / "d.npy", "ann", "GF(11)")
    assert demands.matrix.toarray().tolist() == [[1, 0, 2]]


@pytest.mark.parametrize(
    "value",
    [
        {"Zoë": {"007": 1, "b": 2**60 + 1}},
        [{"user": "Zoë", "007": 1, "b": 2**60 + 1}],
        [
            {"user": "Zoë", "file": "007", "weight": 1.0},
            {"user": " Zoe\u0308", "file": "b", "weight": 2**60 + 1},
        ],
    ],
)
def test_json_keeps_names_and_large_integers(write, value):
    demands = load_demands(write(json.dumps(value), ".json"), "int")
    assert (demands.users, demands.files) == (("Zoë",), ("007", "b"))
    assert demands.matrix.toarray().tolist() == [[1, 2**60 + 1]]


def test_matrix_market_with_other_line_ends_and_a_large_integer(write):
    text = "\ufeff" + BANNER.format("integer") + f"% note\n1 2 1\n1 2 {2**60 + 1}"
    demands = load_demands(write(text.replace("\n", "\r"), ".mtx"), "int")
    assert demands.matrix.toarray().tolist() == [[0, 2**60 + 1]]


@pytest.mark.parametrize(
    ("suffix", "text", "message"),
    [
        (".mtx", BANNER.format("real") + "9999999999 9999999999 1\n1 1 1\n", "limit"),
        (".mtx", BANNER.format("real") + "99999 99999 400000000\n1 1 1\n", "too short"),
        (".mtx", BANNER.format("real") + "2 2 2\n1 1 1\n1 1 2\n", "repeated"),
        (".mtx", BANNER.format("real") + "2 2 1\n1 1 2,5\n", "line 3"),
        (".mtx", BANNER.format("integer") + "2 2 1\n1 1 2.5\n", "line 3"),
        (".mtx", BANNER.format("real") + "2 2 1\n3 1 2\n", "Line 3"),
        (".json", '{"ann": {"a": 1}, "ann": {"a": 2}}', "'ann' is repeated"),
        (".json", '{"ann": {"a": null}}', "user 'ann', file 'a'"),
        (".json", '{"ann": {"a": NaN}}', "user 'ann', file 'a'"),
        (".json", '[{"user": "a", "weight": 1}, {"user": "a", "file": "f"}]', "names no file"),
        (".json", "[1, 2,]", "line 1"),
        (".json", '"other.csv"', "shape"),
        (".json", "3", "not int"),
        (".parquet", "PAR1", "not a valid .parquet"),
        *[
            (suffix, text, f"demands{suffix}")
            for suffix in (".npy", ".npz", ".mtx", ".json", ".xlsx", ".xls", ".ods")
            for text in ("", "not what it says")
        ],
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(write, suffix, text, message):
    with pytest.raises(InputError, match=message):
        load_demands(write(text, suffix))


def test_a_sparse_archive_with_bad_indices_is_refused(tmp_path):
    parts = {"format": "csr", "shape": [1, 2], "data": [1.0], "indices": [9], "indptr": [0, 1]}
    np.savez(tmp_path / "d.npz", **parts)
    with pytest.raises(InputError, match="indices"):
        load_demands(tmp_path / "d.npz")


def test_a_missing_path_and_a_folder_are_refused(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        load_demands(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="folder"):
        load_demands(tmp_path)


def test_an_archive_with_an_unknown_compression_is_refused(tmp_path, write):
    np.savez(tmp_path / "d.npz", MATRIX)
    data = bytearray((tmp_path / "d.npz").read_bytes())
    data[data.index(b"PK\x01\x02") + 10] = 99
    with pytest.raises(InputError, match="compression"):
        load_demands(write(bytes(data), ".npz"))
