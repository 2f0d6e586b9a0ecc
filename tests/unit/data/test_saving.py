import errno

import numpy as np
import pytest

from codedcast.errors import InputError
from codedcast.storage.results import atomic_write, check_writable, save_results


def test_results_keep_any_name_and_their_exact_path(tmp_path):
    names = ["file", "allow_pickle", "a/b", "../x", "/y", "Zoë", "a", "a.npy", "", 0]
    save_results(tmp_path / "out", {name: np.full(2, at) for at, name in enumerate(names)})
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    with np.load(tmp_path / "out") as saved:
        found = {name: saved[name].tolist() for name in saved.files}
    assert found == {str(name): [at, at] for at, name in enumerate(names)}


@pytest.mark.parametrize("names", [[1, "1"], ["a\0b"], ["\ud800"], ["a.npy", "a.npy.npy"]])
def test_names_that_would_not_read_back_are_refused(tmp_path, names):
    with pytest.raises(InputError, match="name"):
        save_results(tmp_path / "out.npz", dict.fromkeys(names, 1))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(OSError(errno.ENOSPC, "No space"), InputError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failed_write_leaves_the_old_file_alone(tmp_path, failure, raised):
    def fail():
        with atomic_write(tmp_path / "out") as file:
            file.write(b"half")
            raise failure

    (tmp_path / "out").write_bytes(b"old")
    with pytest.raises(raised):
        fail()
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_permissions_and_links_behave_as_with_open(tmp_path):
    plain, private = tmp_path / "plain", tmp_path / "private"
    plain.touch()
    private.touch(0o600)
    (tmp_path / "link").symlink_to(private)
    for name in "new", "link":
        with atomic_write(tmp_path / name) as file:
            file.write(b"x")
    assert (tmp_path / "new").stat().st_mode == plain.stat().st_mode
    assert (private.read_bytes(), private.stat().st_mode & 0o777) == (b"x", 0o600)


def test_check_writable(tmp_path):
    check_writable(tmp_path / "out.npz")
    for path, message in (tmp_path, "is a folder"), (tmp_path / "absent" / "out", "no folder"):
        with pytest.raises(InputError, match=message):
            check_writable(path)
    assert not list(tmp_path.iterdir())
