"""A job's parameters, from a file."""

import json
from pathlib import Path

from codedcast.data.reading import read_array, read_arrays, reading
from codedcast.errors import InputError


def load_params(path: Path | None) -> object:
    if path is None:
        return None
    with reading(path):
        match path.suffix.lower():
            case ".json":
                return json.loads(path.read_bytes())
            case ".npy":
                return read_array(path)
            case ".npz":
                return read_arrays(path)
        raise InputError("params must be a .json, a .npy or a .npz")
