"""Datasets behind fsspec's back ends, each of which lists and reads in its own way."""

import functools
import http.server
import io
import os
import shutil
import stat
import tarfile
import threading
import traceback
import zipfile

import fsspec
import pytest
from fsspec.spec import AbstractBufferedFile, AbstractFileSystem

import codedcast
from codedcast.storage.datasets import DatasetSource
from tests.support.s3 import s3_server
from tests.unit.test_dataset_sources import contents

FILES = {
    name: name.encode()
    for name in ("_2023", "a b&c'%41#?.txt", "httpd.log", "y=1/é.bin", "y=1/z/part-0", "y=2/part-0")
}
MARKERS = dict.fromkeys(["_SUCCESS", "y=1/_temporary/0/part-0", ".git/HEAD"], b"")


@pytest.fixture
def folder(tmp_path):
    for name, data in (FILES | MARKERS).items():
        (path := tmp_path / "d" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    return tmp_path / "d"


def read_all(source):
    scan = source.scan()
    assert not scan.refusals
    return contents(scan)


@pytest.mark.parametrize(
    ("form", "protocol"), [("zip", "zip"), ("tar", "tar"), ("gztar", "tar")], ids=str
)
@pytest.mark.parametrize("inside", ["", "d"])
def test_an_archive_is_read_and_its_changes_are_seen(folder, form, protocol, inside):
    def pack():
        root = folder.parent if inside else folder
        os.utime(folder / "_2023", (1e9, 1e9))
        return shutil.make_archive(folder.with_name("packed"), form, root, inside or ".")

    source = DatasetSource(f"{protocol}://{inside}::{pack()}")
    assert read_all(source) == FILES
    (folder / "_2023").write_bytes(b"other")
    pack()
    assert read_all(source) == FILES | {"_2023": b"other"}


def test_an_archive_is_not_opened_for_each_file(folder, monkeypatch):
    source = DatasetSource(f"zip://::{shutil.make_archive(folder, 'zip', folder)}")
    opened, original = [], zipfile.ZipFile
    monkeypatch.setattr(zipfile, "ZipFile", lambda *a, **k: opened.append(1) or original(*a, **k))
    assert read_all(source) == FILES
    assert len(opened) == 1


def test_a_link_in_an_archive_is_not_taken_for_data(tmp_path):
    with zipfile.ZipFile(tmp_path / "d.zip", "w") as archive:
        link = zipfile.ZipInfo("link")
        link.external_attr = stat.S_IFLNK << 16
        archive.writestr(link, "../outside")
    with tarfile.open(tmp_path / "d.tar", "w") as archive:
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.SYMTYPE, "../outside"
        archive.addfile(link)
    for form in "zip", "tar":
        assert list(DatasetSource(f"{form}://::{tmp_path}/d.{form}").scan().refusals) == ["link"]


@pytest.mark.parametrize("cache", ["", "filecache::", "simplecache::"])
def test_a_cache_is_no_local_folder_and_hides_no_change(folder, cache):
    memory, root = fsspec.filesystem("memory"), folder.as_posix()
    source = DatasetSource(f"{cache}memory://{root}")
    for data in b"first", b"second":
        memory.pipe_file(f"{root}/sub/a", data)
        assert read_all(source) == {"sub/a": data}


class _Site(http.server.SimpleHTTPRequestHandler):
    """Python's server has no ranges. This adds the links that Apache puts around a listing."""

    def list_directory(self, path):
        if os.path.basename(path.rstrip("/")) == "forbidden":  # noqa: PTH119
            return self.send_error(403)
        others = "?C=N;O=D", "#top", "/", "../", "./", "mailto:me@localhost", "httpd.log?view"
        links = "".join(f'<a href="{link}">x</a>' for link in others[: 6 + path.endswith("d/")])
        wfile, self.wfile = self.wfile, io.BytesIO()
        page = links.encode() + super().list_directory(path).read()
        self.wfile = wfile
        self.send_response(200)
        self.end_headers()
        return io.BytesIO(page)

    def log_message(self, *_):
        pass


@pytest.fixture
def site(folder):
    pytest.importorskip("aiohttp")
    handler = functools.partial(_Site, directory=folder.parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://ana:secret@127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("end", ["", "/", "/?token=1"])
def test_a_web_folder_holds_only_its_files(folder, site, end):
    (folder / "large").write_bytes(large := bytes(range(256)) * 50_000)
    assert read_all(DatasetSource(f"{site}/d{end}")) == FILES | {"large": large}


def test_a_subfolder_that_cannot_be_listed_is_not_left_out(folder, site):
    (folder / "forbidden").mkdir()
    refusals = DatasetSource(f"{site}/d").scan().refusals
    assert refusals == {"forbidden": "it can't be listed: HTTP status 403"}


@pytest.mark.parametrize("url", ["{}/none?token=secret", "{}/d/forbidden", "zip://::{}/none.zip"])
def test_no_error_quotes_a_url(folder, site, url):
    (folder / "forbidden").mkdir()
    with pytest.raises(codedcast.Error) as caught:
        DatasetSource(url.format(site)).scan()
    assert caught.value.__cause__ is None
    assert "secret" not in "".join(traceback.format_exception(caught.value))


class _Google(AbstractFileSystem):
    """Like gcsfs, it lists a compressed object's stored size, and an open file ends there."""

    protocol, searches = "likegoogle", 0

    class File(AbstractBufferedFile):
        def _fetch_range(self, start, end):
            return self.fs.cat_file(self.path)[start:end]

    def ls(self, path, detail=True):
        _Google.searches += 1
        packed = {"name": "d/packed", "type": "file", "size": 3, "contentEncoding": "gzip"}
        return [packed, *({"name": f"d/{at}", "type": "file", "size": 3} for at in range(9))]

    def cat_file(self, path):
        return path.encode()

    def _open(self, path, mode, **options):
        return self.File(self, path, mode, **options)


def test_a_compressed_object_is_whole_and_no_read_searches_the_listing():
    fsspec.register_implementation(_Google.protocol, _Google, clobber=True)
    _Google.searches = 0
    files = read_all(DatasetSource("likegoogle://d"))
    assert files == {name: f"d/{name}".encode() for name in ["packed", *"012345678"]}
    assert _Google.searches == 1


def test_a_bucket(tmp_path):
    with s3_server(tmp_path) as (bucket, _):
        source = DatasetSource("s3://data/d")
        bucket.pipe_file("data/d2/other", b"")
        assert read_all(source) == {}
        for name, data in (FILES | MARKERS | {"empty": b""}).items():
            bucket.pipe_file(f"data/d/{name}", data)
        assert read_all(source) == FILES | {"empty": b""}
        with pytest.raises(codedcast.JobError, match="can't be listed"):
            DatasetSource("s3://no-bucket/d").scan()
