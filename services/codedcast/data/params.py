"""A job's parameters, from a file."""

from pathlib import Path

from codedcast.data.reading import VALUE_READERS, read_value, reading
from codedcast.errors import InputError


def load_params(path: Path | None) -> object:
    if path is None:
        return None
    with reading(path):
        if path.suffix.lower() not in VALUE_READERS:
            raise InputError(f"params must be one of {', '.join(VALUE_READERS)}")
        return read_value(path)
