import pytest


@pytest.fixture
def write(tmp_path):
    """Write text, byte for byte, to a file with the given extension."""

    def write(text, suffix=".csv"):
        path = tmp_path / f"demands{suffix}"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write
