"""The places that can hold a dataset's files, and how each is listed and read.

A location is a folder's absolute path, or a URL. A URL may hold a password, and fsspec's errors
quote it, so nothing but `cause_of` an error may be shown or logged.
"""

import os

from codedcast.data.reading import as_path
from codedcast.errors import InputError
from codedcast.storage.stores.base import Entry, Store, cause_of
from codedcast.storage.stores.folder import Folder

__all__ = ["Entry", "Store", "cause_of", "locate", "open_store", "read_copy"]


def locate(given: str | os.PathLike[str]) -> str:
    """The location that a user means. One that can't be opened is refused."""
    if isinstance(given, str) and "://" in given:
        scheme = given.partition("://")[0]
        try:
            store = open_store(given)
        except ImportError as error:  # This only names the package to install.
            raise InputError(f"can't open {scheme}://: {error}") from None
        except Exception as error:
            cause = cause_of(error)
            if type(error) is ValueError:
                cause = "fsspec does not know this protocol, or can't use this URL"
            raise InputError(f"can't open {scheme}://: {cause}") from None
        if not isinstance(store, Folder):
            return given
        given = store.root
    folder = as_path(given).absolute()
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    return str(folder)


def open_store(location: str) -> Store:
    """The store as it is now, with no cache in front of it."""
    if "://" not in location:
        return Folder(location)
    from codedcast.storage.stores import urls  # Importing fsspec is slow.

    return urls.open_store(location)


def read_copy(location: str, path: str) -> bytes | None:
    """A file from a cache or an open archive, if there is one. It may be out of date."""
    if "://" not in location:
        return None
    from codedcast.storage.stores import urls

    return urls.read_copy(location, path)
