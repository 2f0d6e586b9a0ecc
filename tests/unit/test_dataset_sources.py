import os
import time

import fsspec
import numpy as np
import pytest
from blake3 import blake3

import codedcast
from codedcast.storage.datasets import DatasetSource, read_reference
from codedcast.storage.stores.base import is_settled
from codedcast.storage.stores.folder import Folder
from codedcast.wire.blobs import KEY_BYTES
from tests.support.waiting import wait_for


def contents(scan):
    return {name: read_reference(scan.references[key]) for name, key in scan.keys.items()}


@pytest.fixture
def opened(monkeypatch):
    """The names of the files that are opened from now on."""
    names, original = [], Folder.blocks

    def record(folder, entry):
        names.append(entry.name)
        return original(folder, entry)

    monkeypatch.setattr(Folder, "blocks", record)
    return names


def settle(folder):
    """Wait until the files are old enough for their times to be trusted."""
    wait_for(lambda: all(is_settled(it.stat().st_ctime) for it in folder.iterdir()))


def test_only_new_and_changed_files_are_hashed_again(tmp_path, opened):
    for name in "abc":
        (tmp_path / name).write_text(name)
    settle(tmp_path)
    source = DatasetSource(tmp_path)
    source.scan()
    before = (tmp_path / "b").stat()
    (tmp_path / "b").write_text("B")
    os.utime(tmp_path / "b", ns=(before.st_atime_ns, before.st_mtime_ns))
    (tmp_path / "c").unlink()
    (tmp_path / "d").write_text("d")
    opened.clear()
    scan = source.scan()
    assert opened == ["b", "d"]
    assert contents(scan) == {"a": b"a", "b": b"B", "d": b"d"}


def test_the_hash_of_a_file_that_was_just_written_is_not_kept(tmp_path, opened, monkeypatch):
    (tmp_path / "a").write_text("a")
    monkeypatch.setattr(time, "time", lambda: (tmp_path / "a").stat().st_ctime)
    source = DatasetSource(tmp_path)
    source.scan(), source.scan()
    assert opened == ["a", "a"]


@pytest.mark.parametrize("prefix", ["", "file://"])
def test_nothing_outside_the_folder_is_read(tmp_path, opened, prefix):
    folder = tmp_path / "data"
    (folder / "..v1").mkdir(parents=True)
    (tmp_path / "data-secret").write_text("secret")
    (folder / "..v1" / "a").write_text("inside")
    (folder / "a").symlink_to("..v1/a")  # As Kubernetes mounts a ConfigMap.
    (folder / "out").symlink_to("../data-secret")
    (folder / "up").symlink_to("..")
    (folder / "round").symlink_to("up/data-secret")
    (folder / "broken").symlink_to("nowhere")
    os.mkfifo(folder / "pipe")
    scan = DatasetSource(f"{prefix}{folder}").scan()
    assert opened == ["a"]
    assert contents(scan) == {"a": b"inside"}
    assert sorted(scan.refusals) == ["broken", "out", "pipe", "round", "up"]
    assert str(tmp_path) not in str(scan.refusals)


def test_a_link_to_a_folder_is_read_once_or_refused(tmp_path):
    for name in "..v1/in/a", "real/b":
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(name)
    for link, target in {"in": "..v1/in", "alias": "real", "real/loop": "..", "me": "me"}.items():
        (tmp_path / link).symlink_to(target)
    scan = DatasetSource(tmp_path).scan()
    assert contents(scan) == {"in/a": b"..v1/in/a", "real/b": b"real/b"}
    assert sorted(scan.refusals) == ["alias", "me", "real/loop"]


def test_a_files_key_does_not_depend_on_its_folder(tmp_path):
    for name in "a", "v1.0/a", "v2/a":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("same")
    keys = DatasetSource(tmp_path).scan().keys
    assert keys == dict.fromkeys(["a", "v1.0/a", "v2/a"], blake3(b"a/same").digest(KEY_BYTES))


def test_a_file_that_became_a_link_after_the_scan_is_not_used(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "secret").write_text("secret")
    (file := tmp_path / "data" / "a").write_text("public")
    scan = DatasetSource(file.parent).scan()
    file.unlink()
    file.symlink_to(tmp_path / "secret")
    with pytest.raises(codedcast.JobError, match="changed"):
        contents(scan)


def test_a_damaged_array_is_not_quoted(tmp_path):
    (tmp_path / "a.npy").write_text("secret words")
    with pytest.raises(codedcast.InputError, match=r"^it is not a valid \.npy file$"):
        contents(DatasetSource(tmp_path).scan())


def test_the_same_bytes_under_two_extensions_are_two_files(tmp_path):
    np.save(tmp_path / "a.npy", [1.0])
    (tmp_path / "b.bin").write_bytes((tmp_path / "a.npy").read_bytes())
    assert list(map(type, contents(DatasetSource(tmp_path).scan()).values())) == [np.ndarray, bytes]


def test_a_url_whose_files_have_no_version_is_hashed_each_time(tmp_path):
    memory = fsspec.filesystem("memory")
    source = DatasetSource(f"memory://{tmp_path.name}")
    for text in b"one", b"two":
        memory.pipe_file(f"/{tmp_path.name}/a[1].txt", text)
        assert contents(source.scan()) == {"a[1].txt": text}


@pytest.mark.parametrize("location", ["no/such/folder", "nosuchprotocol://user:password@x/y"])
def test_a_bad_location_is_refused_at_once(location):
    with pytest.raises(codedcast.InputError) as caught:
        DatasetSource(location)
    assert "password" not in str(caught.value)
