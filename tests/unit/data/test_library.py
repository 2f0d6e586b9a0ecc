import galois
import numpy as np
import pandas as pd
import pytest

from codedcast.data import reading
from codedcast.data.library import load_library
from codedcast.errors import InputError

ROWS = np.array([[1, 2], [3, 4]])


@pytest.mark.parametrize(
    ("source", "names"),
    [
        (ROWS, None),
        (list(ROWS), None),
        (iter(ROWS), None),
        (dict(zip(["b", 7], ROWS, strict=True)), ("b", "7")),
        (pd.DataFrame(ROWS), None),
        (pd.DataFrame(ROWS, ["x", "y"]), ("x", "y")),
    ],
)
def test_objects(source, names):
    library = load_library(source)
    assert library.names == names
    assert [value.tolist() for value in library.values] == ROWS.tolist()


def test_a_galois_array_keeps_its_class():
    field = galois.GF(2)
    assert type(load_library(field([[1, 0]])).values[0]) is field


@pytest.mark.parametrize("mapped_from", [0, 2**20])
def test_numpy_files(tmp_path, monkeypatch, mapped_from):
    monkeypatch.setattr(reading, "_MAPPED_BYTES", mapped_from)
    np.save(tmp_path / "f.npy", ROWS)
    np.savez(tmp_path / "f.npz", b=ROWS[0], a=ROWS[1])
    for name, names in ("f.npy", None), ("f.npz", ("b", "a")):
        library = load_library(tmp_path / name)
        assert library.names == names
        assert [value.tolist() for value in library.values] == ROWS.tolist()
        library.values[0][:] = 0
    assert np.load(tmp_path / "f.npy").tolist() == ROWS.tolist()


def test_a_folder_is_read_by_stem_in_natural_order_without_litter(tmp_path):
    np.save(tmp_path / "f10.npy", ROWS)
    for name in "f2.bin", "e\u0301.txt", ".DS_Store", "Thumbs.db", "~$f.xlsx", "f2.bin~":
        (tmp_path / name).write_bytes(name.encode())
    (tmp_path / "__MACOSX").mkdir()
    library = load_library(str(tmp_path))
    assert library.names == ("é", "f2", "f10")
    assert library.values[1] == b"f2.bin"
    assert library.values[2].tolist() == ROWS.tolist()


def write_files(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)


def test_subfolders_are_read_without_their_markers(tmp_path):
    data = "_2023.bin", "_metadata.json", "_raw/x", "v1.0/x", "y=9/part-0.bin", "y=10/part-0.bin"
    markers = "_SUCCESS", "y=9/_common_metadata", "y=9/_committed_41", "y=9_$folder$"
    write_files(tmp_path, [*data, *markers, "_temporary/0/a", ".git/b", "y=9/__pycache__/c"])
    library = load_library(tmp_path)
    assert library.names == ("_2023", "_metadata", "_raw/x", "v1.0/x", "y=9/part-0", "y=10/part-0")
    assert tuple(file.decode() for file in library.values) == data


def test_a_link_to_a_folder_elsewhere_is_read(tmp_path):
    write_files(tmp_path, ["files/a", "disk/b"])
    (tmp_path / "files" / "more").symlink_to("../disk")
    assert load_library(tmp_path / "files").names == ("a", "more/b")


@pytest.mark.parametrize("target", [".", "..", "z", "z/deeper", "link", "nowhere"])
def test_a_link_that_would_repeat_or_lose_files_is_named(tmp_path, target):
    write_files(tmp_path, ["z/deeper/a"])
    (tmp_path / "link").symlink_to(target)
    with pytest.raises(InputError, match="'link' can't be used"):
        load_library(tmp_path)


def test_files_with_one_stem_keep_their_whole_names(tmp_path):
    for name in "shard.001", "shard.002", "notes.txt":
        (tmp_path / name).touch()
    assert load_library(tmp_path).names == ("notes", "shard.001", "shard.002")
    (tmp_path / "shard.001.gz").touch()
    with pytest.raises(InputError, match=r"'shard\.001' and 'shard\.001\.gz'"):
        load_library(tmp_path)


def test_nothing_is_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}]))
    with pytest.raises(InputError, match=r"a\.npy.*pickle"):
        load_library(tmp_path).values[0]


def test_bad_paths(tmp_path):
    with pytest.raises(InputError, match="no files"):
        load_library(tmp_path)
    with pytest.raises(InputError, match="No such file"):
        load_library(tmp_path / "absent")
    (tmp_path / "a.txt").touch()
    with pytest.raises(InputError, match="must be a folder"):
        load_library(tmp_path / "a.txt")
    (tmp_path / "link").symlink_to("absent")
    with pytest.raises(InputError, match="broken link"):
        load_library(tmp_path)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([], "no files"),
        ({}, "no files"),
        ("", "not a path"),
        (None, "NoneType"),
        (b"abc", "single bytes"),
        (np.array(1), "first axis"),
        ({1, 2}, "no order"),
        ({1: 1, "1": 2}, "repeated"),
        (range(10**12), "limit"),
    ],
)
def test_bad_libraries(source, message):
    with pytest.raises(InputError, match=message):
        load_library(source)
