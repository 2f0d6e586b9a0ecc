"""A job's parameters, from a file."""

from pathlib import Path

from codedcast.data.per_file import per_file
from codedcast.data.reading import VALUE_READERS, read_value, reading
from codedcast.errors import InputError


def load_params(path: Path | None, per_file_path: Path | None = None) -> object:
    if per_file_path is not None:
        if path is not None:
            raise InputError("give --params or --per-file, not both")
        return per_file(per_file_path)
    if path is None:
        return None
    with reading(path):
        if path.suffix.lower() not in VALUE_READERS:
            raise InputError(f"params must be one of {', '.join(VALUE_READERS)}")
        return read_value(path)
